package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

// XDrover is a service's x-drover key.
func XDrover(members ...string) string { return `"x-drover": {` + strings.Join(members, ", ") + `}` }

var WithAPI = XDrover(`"api": true`)

func DependsOn(service, condition string) string {
	return fmt.Sprintf(`"depends_on": {%q: {"condition": %q, "required": true}}`, service, condition)
}

func Environment(value string) string { return fmt.Sprintf(`"environment": {"MODEL": %q}`, value) }

// Numbered is the services n0, n1, … with the same keys.
func Numbered(count int, keys ...string) (services []string) {
	for i := range count {
		services = append(services, Service(fmt.Sprint("n", i), slices.Clone(keys)...))
	}
	return services
}

// Image is what a Service runs, unless it names another.
const Image = "example/agent"

var (
	Good   = enginetest.Behaviour{Check: true}
	Broken = enginetest.Behaviour{Check: true, Exits: true, ExitCode: 1, Output: "no such model"}
)

// Service is one service of the project "lab", whose agent has the same name. keys are more JSON members.
func Service(name string, keys ...string) string {
	if !strings.Contains(strings.Join(keys, ""), `"image"`) {
		keys = append(keys, fmt.Sprintf(`"image": %q`, Image))
	}
	return fmt.Sprintf(`%q: {"container_name": %[1]q, %s}`, name, strings.Join(keys, ", "))
}

// Project is a Compose project of those services.
func Project(services ...string) api.ApplyRequest {
	return api.ApplyRequest{Project: []byte(`{"name": "lab", "services": {` + strings.Join(services, ", ") + `}}`)}
}

var SlowToStop = enginetest.Behaviour{Check: true, StopTakes: 2 * time.Second}

const (
	DBImage   = "example/db"
	OnDBImage = `"image": "` + DBImage + `"`
	DBWarmUp  = 20 * time.Second
)

func RestartsWithIt(service string) string {
	return fmt.Sprintf(`"depends_on": {%q: {"condition": "service_started", "restart": true, "required": true}}`, service)
}

const OnPort8080 = `"ports": [{"target": 80, "published": "8080", "protocol": "tcp"}]`

func Tagged(tag string) string { return `"image": "` + Image + ":" + tag + `"` }

var (
	OneShot = enginetest.Behaviour{Exits: true, ExitAfter: time.Second}
	IsJob   = XDrover(`"job": true`)
)

// Lingering is an image that takes long to stop.
var Lingering = enginetest.Behaviour{Check: true, StopTakes: 8 * time.Second}
