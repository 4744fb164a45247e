package fleet

import (
	"strings"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/supervisor/internal/roster"
)

// RefuseDuplicates keeps a service from running a second time under a new name, on the same volumes: after its
// container_name has changed, or where another Compose named its containers differently.
func (f *Fleet) RefuseDuplicates(project spec.Project) error {
	names, fresh := map[string]bool{}, map[string]string{}
	for _, s := range project.Specs {
		names[s.Name] = true
		if _, known := f.Roster.Get(s.Name); !known {
			fresh[s.Service] = s.Name
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	for _, e := range f.Roster.All() {
		if next := fresh[e.Spec.Service]; next != "" && e.Spec.Project == project.Name && !names[e.Spec.Name] {
			return api.Errorf(api.NameTaken, "the service %s runs as %s, and would run a second time as %s; `drover rm %[2]s` first (its named volumes stay)",
				e.Spec.Service, e.Spec.Name, next)
		}
	}
	containers, err := f.Engine.List(f.Tasks.Context())
	for _, c := range containers {
		service := c.Labels[roster.LabelService]
		if fresh[service] != "" && c.Labels[roster.LabelProject] == project.Name && c.Labels[roster.LabelOneOff] == "False" &&
			c.Up() && !names[c.Name] && !names[c.Labels[roster.LabelAgent]] && c.ID != f.Roster.Self() {
			remedy := "`docker rename " + c.Name + " " + fresh[service] + "`"
			if strings.HasPrefix(c.Name, project.Name+"_"+service+"_") {
				remedy = "put COMPOSE_COMPATIBILITY=true in .env, which keeps Compose 1's names, or " + remedy + ","
			}
			return api.Errorf(api.NameTaken, "the service %s runs as %s, and would run a second time as %s; to take that container over, %s and apply with --takeover",
				service, c.Name, fresh[service], remedy)
		}
	}
	return err
}
