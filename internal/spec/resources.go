package spec

import "cmp"

// Resources is how much of the host the container may use.
type Resources struct {
	CPUs              float64           `json:"cpus,omitempty"`
	CPUCount          int64             `json:"cpu_count,omitempty"`
	CPUPercent        float64           `json:"cpu_percent,omitempty"`
	CPUPeriod         int64             `json:"cpu_period,omitempty"`
	CPUQuota          int64             `json:"cpu_quota,omitempty"`
	CPURTPeriod       int64             `json:"cpu_rt_period,omitempty"`
	CPURTRuntime      int64             `json:"cpu_rt_runtime,omitempty"`
	CPUShares         int64             `json:"cpu_shares,omitempty"`
	CPUSet            string            `json:"cpuset,omitempty"`
	MemLimit          int64             `json:"mem_limit,omitempty"`
	MemReservation    int64             `json:"mem_reservation,omitempty"`
	MemSwapLimit      int64             `json:"memswap_limit,omitempty"`
	MemSwappiness     int64             `json:"mem_swappiness,omitempty"`
	ShmSize           int64             `json:"shm_size,omitempty"`
	PidsLimit         int64             `json:"pids_limit,omitempty"`
	OOMKillDisable    bool              `json:"oom_kill_disable,omitempty"`
	OOMScoreAdj       int64             `json:"oom_score_adj,omitempty"`
	CgroupParent      string            `json:"cgroup_parent,omitempty"`
	Ulimits           map[string]Ulimit `json:"ulimits,omitempty"`
	Blkio             Blkio             `json:"blkio_config,omitzero"`
	Devices           []Device          `json:"devices,omitempty"`
	DeviceCgroupRules []string          `json:"device_cgroup_rules,omitempty"`
	GPUs              []DeviceRequest   `json:"gpus,omitempty"`
	Deploy            Deploy            `json:"deploy,omitzero"`
}

// Deploy is the part of `deploy` that reaches the container. It is kept apart from the keys that say the
// same, so that a plan names the key that the user wrote.
type Deploy struct {
	Resources struct {
		Limits       Limits       `json:"limits,omitzero"`
		Reservations Reservations `json:"reservations,omitzero"`
	} `json:"resources,omitzero"`
}

// Limits are the most that a container gets.
type Limits struct {
	CPUs   float64 `json:"cpus,omitempty"`
	Memory int64   `json:"memory,omitempty"`
	Pids   int64   `json:"pids,omitempty"`
}

// Reservations are the least that a container gets.
type Reservations struct {
	Memory  int64           `json:"memory,omitempty"`
	Devices []DeviceRequest `json:"devices,omitempty"`
}

// Limits returns the limits, whichever keys set them.
func (r Resources) Limits() Limits {
	deploy := r.Deploy.Resources.Limits
	return Limits{CPUs: cmp.Or(deploy.CPUs, r.CPUs), Memory: cmp.Or(deploy.Memory, r.MemLimit), Pids: cmp.Or(deploy.Pids, r.PidsLimit)}
}

// Reservations returns the reservations, whichever keys set them.
func (r Resources) Reservations() Reservations {
	deploy := r.Deploy.Resources.Reservations
	return Reservations{
		Memory:  cmp.Or(deploy.Memory, r.MemReservation),
		Devices: append(append([]DeviceRequest(nil), deploy.Devices...), r.GPUs...),
	}
}

// Ulimit is one of the kernel's limits on a process.
type Ulimit struct {
	Soft int64 `json:"soft"`
	Hard int64 `json:"hard"`
}

// Blkio weighs and throttles block devices. Its maps are by the device's path.
type Blkio struct {
	Weight       uint16            `json:"weight,omitempty"`
	WeightDevice map[string]uint16 `json:"weight_device,omitempty"`
	ReadBps      map[string]int64  `json:"device_read_bps,omitempty"`
	ReadIOps     map[string]int64  `json:"device_read_iops,omitempty"`
	WriteBps     map[string]int64  `json:"device_write_bps,omitempty"`
	WriteIOps    map[string]int64  `json:"device_write_iops,omitempty"`
}

// Device is a host's device, or a CDI name such as nvidia.com/gpu=all.
type Device struct {
	Source      string `json:"source"`
	Target      string `json:"target,omitempty"`
	Permissions string `json:"permissions,omitempty"`
}

// DeviceRequest asks a driver for devices such as GPUs. A Count of -1 means all.
type DeviceRequest struct {
	Driver       string            `json:"driver,omitempty"`
	Count        int               `json:"count,omitempty"`
	IDs          []string          `json:"device_ids,omitempty"`
	Capabilities []string          `json:"capabilities,omitempty"`
	Options      map[string]string `json:"options,omitempty"`
}
