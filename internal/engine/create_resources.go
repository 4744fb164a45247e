package engine

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/blkiodev"
	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/spec"
)

func resourcesOf(s spec.Resources) container.Resources {
	limits, reserved := s.Limits(), s.Reservations()
	r := container.Resources{
		NanoCPUs: int64(math.Round(limits.CPUs * 1e9)), CPUCount: s.CPUCount, CPUPercent: int64(math.Round(s.CPUPercent * 100)),
		CPUPeriod: s.CPUPeriod, CPUQuota: s.CPUQuota, CPURealtimePeriod: s.CPURTPeriod, CPURealtimeRuntime: s.CPURTRuntime,
		CPUShares: s.CPUShares, CpusetCpus: s.CPUSet, CgroupParent: s.CgroupParent,

		Memory: limits.Memory, MemoryReservation: reserved.Memory, MemorySwap: s.MemSwapLimit,
		MemorySwappiness: unlessZero(s.MemSwappiness), OomKillDisable: unlessZero(s.OOMKillDisable), PidsLimit: unlessZero(limits.Pids),

		BlkioWeight: s.Blkio.Weight, DeviceCgroupRules: s.DeviceCgroupRules,
		BlkioDeviceReadBps: throttles(s.Blkio.ReadBps), BlkioDeviceReadIOps: throttles(s.Blkio.ReadIOps),
		BlkioDeviceWriteBps: throttles(s.Blkio.WriteBps), BlkioDeviceWriteIOps: throttles(s.Blkio.WriteIOps),
	}
	for _, path := range slices.Sorted(maps.Keys(s.Blkio.WeightDevice)) {
		r.BlkioWeightDevice = append(r.BlkioWeightDevice, &blkiodev.WeightDevice{Path: path, Weight: s.Blkio.WeightDevice[path]})
	}
	for _, name := range slices.Sorted(maps.Keys(s.Ulimits)) {
		r.Ulimits = append(r.Ulimits, &container.Ulimit{Name: name, Soft: s.Ulimits[name].Soft, Hard: s.Ulimits[name].Hard})
	}
	for _, request := range reserved.Devices {
		r.DeviceRequests = append(r.DeviceRequests, container.DeviceRequest{
			Driver: request.Driver, Count: request.Count, DeviceIDs: request.IDs,
			Capabilities: [][]string{request.Capabilities}, Options: request.Options,
		})
	}
	cdi := container.DeviceRequest{Driver: "cdi"}
	for _, device := range s.Devices {
		if isCDI(device) {
			cdi.DeviceIDs = append(cdi.DeviceIDs, device.Source)
		} else {
			r.Devices = append(r.Devices, container.DeviceMapping{
				PathOnHost: device.Source, PathInContainer: device.Target, CgroupPermissions: device.Permissions,
			})
		}
	}
	if cdi.DeviceIDs != nil {
		r.DeviceRequests = append(r.DeviceRequests, cdi)
	}
	return r
}

// isCDI tells a name such as nvidia.com/gpu=all from a path.
func isCDI(device spec.Device) bool {
	return !strings.HasPrefix(device.Source, "/") && strings.Contains(device.Source, "=")
}

func throttles(rates map[string]int64) []*blkiodev.ThrottleDevice {
	var devices []*blkiodev.ThrottleDevice
	for _, path := range slices.Sorted(maps.Keys(rates)) {
		devices = append(devices, &blkiodev.ThrottleDevice{Path: path, Rate: uint64(rates[path])})
	}
	return devices
}

func unlessZero[T comparable](value T) *T {
	if value == *new(T) {
		return nil
	}
	return &value
}
