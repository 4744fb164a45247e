package spec

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"
	"github.com/docker/go-units"
)

func (p *parser) resources(c types.ServiceConfig) Resources {
	r := Resources{
		CPUs: p.amount("cpus", c.CPUS), CPUCount: c.CPUCount, CPUPercent: p.amount("cpu_percent", c.CPUPercent),
		CPUPeriod: c.CPUPeriod, CPUQuota: c.CPUQuota, CPURTPeriod: c.CPURTPeriod, CPURTRuntime: c.CPURTRuntime,
		CPUShares: c.CPUShares, CPUSet: c.CPUSet,
		MemLimit: p.size("mem_limit", c.MemLimit), MemReservation: p.size("mem_reservation", c.MemReservation),
		MemSwapLimit: int64(c.MemSwapLimit), MemSwappiness: int64(c.MemSwappiness), ShmSize: p.size("shm_size", c.ShmSize),
		PidsLimit: c.PidsLimit, OOMKillDisable: c.OomKillDisable, OOMScoreAdj: c.OomScoreAdj, CgroupParent: c.CgroupParent,
		Ulimits: p.ulimits(c.Ulimits), Blkio: blkio(c.BlkioConfig),
		DeviceCgroupRules: sorted(c.DeviceCgroupRules), GPUs: deviceRequests(c.Gpus, "gpu"),
	}
	for _, d := range c.Devices {
		r.Devices = append(r.Devices, Device{Source: d.Source, Target: d.Target, Permissions: cmp.Or(d.Permissions, "rwm")})
	}
	sortedBy(r.Devices, func(d Device) string { return d.Target })
	if r.ShmSize > 0 && r.ShmSize < 4*units.KiB {
		p.warn("shm_size", fmt.Sprintf("%d bytes is less than one page; give the unit, as in 512m", r.ShmSize))
	}
	p.enoughMemory("mem_limit", r.MemLimit)
	p.enoughMemory("mem_reservation", r.MemReservation)
	if c.Deploy == nil {
		return r
	}
	deploy := &r.Deploy.Resources
	if limits := c.Deploy.Resources.Limits; limits != nil {
		deploy.Limits = Limits{
			CPUs:   p.amount("deploy.resources.limits.cpus", limits.NanoCPUs.Value()),
			Memory: p.size("deploy.resources.limits.memory", limits.MemoryBytes), Pids: limits.Pids,
		}
	}
	if reserved := c.Deploy.Resources.Reservations; reserved != nil {
		deploy.Reservations = Reservations{
			Memory: p.size("deploy.resources.reservations.memory", reserved.MemoryBytes), Devices: deviceRequests(reserved.Devices),
		}
	}
	p.enoughMemory("deploy.resources.limits.memory", deploy.Limits.Memory)
	p.enoughMemory("deploy.resources.reservations.memory", deploy.Reservations.Memory)
	requireSame(p, "cpus", r.CPUs, deploy.Limits.CPUs)
	requireSame(p, "mem_limit", r.MemLimit, deploy.Limits.Memory)
	requireSame(p, "pids_limit", r.PidsLimit, deploy.Limits.Pids)
	requireSame(p, "mem_reservation", r.MemReservation, deploy.Reservations.Memory)
	return r
}

func requireSame[T int64 | float64](p *parser, key string, value, underDeploy T) {
	if value != 0 && underDeploy != 0 && value != underDeploy {
		p.refuse(key, "%v differs from the %v under deploy.resources; set only one of them", value, underDeploy)
	}
}

// amount converts a float32 by way of its text, so that 0.1 stays 0.1 as a float64.
func (p *parser) amount(key string, narrow float32) float64 {
	wide, err := strconv.ParseFloat(fmt.Sprint(narrow), 64)
	if err != nil || !(wide >= 0 && wide <= 1e6) {
		p.refuse(key, "%v is not a positive number of a usual size", narrow)
	}
	return wide
}

func (p *parser) size(key string, bytes types.UnitBytes) int64 {
	if bytes < 0 {
		p.refuse(key, "%d is negative", bytes)
	}
	return int64(bytes)
}

// enoughMemory refuses a limit that the engine would refuse, before the apply has changed any agent.
func (p *parser) enoughMemory(key string, bytes int64) {
	if bytes > 0 && bytes < 6*units.MiB {
		p.refuse(key, "%d bytes is less than the 6m that the engine needs; give the unit, as in 512m", bytes)
	}
}

func (p *parser) ulimits(configs map[string]*types.UlimitsConfig) map[string]Ulimit {
	limits := map[string]Ulimit{}
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		c := configs[name]
		limit := Ulimit{Soft: int64(cmp.Or(c.Soft, c.Single)), Hard: int64(cmp.Or(c.Hard, c.Single))}
		if _, err := units.ParseUlimit(fmt.Sprintf("%s=%d:%d", name, limit.Soft, limit.Hard)); err != nil {
			p.refuse("ulimits."+name, "%v", err)
		}
		limits[name] = limit
	}
	return limits
}

func blkio(c *types.BlkioConfig) Blkio {
	if c == nil {
		return Blkio{}
	}
	weights := map[string]uint16{}
	for _, device := range c.WeightDevice {
		weights[device.Path] = device.Weight
	}
	rates := func(devices []types.ThrottleDevice) map[string]int64 {
		rates := map[string]int64{}
		for _, device := range devices {
			rates[device.Path] = int64(device.Rate)
		}
		return orNil(rates)
	}
	return Blkio{
		Weight: c.Weight, WeightDevice: orNil(weights),
		ReadBps: rates(c.DeviceReadBps), ReadIOps: rates(c.DeviceReadIOps), WriteBps: rates(c.DeviceWriteBps), WriteIOps: rates(c.DeviceWriteIOps),
	}
}

func deviceRequests(configs []types.DeviceRequest, implied ...string) []DeviceRequest {
	var requests []DeviceRequest
	for _, c := range configs {
		requests = append(requests, DeviceRequest{
			Driver: c.Driver, Count: int(c.Count), IDs: c.IDs, Capabilities: sorted(slices.Concat(c.Capabilities, implied)), Options: c.Options,
		})
	}
	return requests
}
