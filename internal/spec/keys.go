package spec

import (
	"maps"
	"slices"
	"strings"
)

const (
	readsNoFiles = "the server reads no files; use `drover apply`, or send what `docker compose config --format json` prints"
	swarmOnly    = "it is for Swarm, and `docker compose up` ignores it too"
)

// refused are the service keys that drover cannot honour, with the reasons.
var refused = map[string]string{
	"extends":        readsNoFiles,
	"env_file":       readsNoFiles,
	"pre_start":      "drover runs no hooks; make it a service, and depend on that with service_completed_successfully",
	"post_start":     "drover runs no hooks, since the engine restarts containers without it; do this in the entrypoint",
	"pre_stop":       "drover runs no hooks; handle the stop signal, or use x-drover.busy to delay a stop",
	"provider":       "a provider is a plugin of Compose, not a container; run it with Compose",
	"models":         "models are set up by Compose's model plugin; put the model's URL in `environment`",
	"use_api_socket": "it copies your registry logins into the container, and drover stores none; mount /var/run/docker.sock under `volumes`",
	"umask":          "the Docker API that drover speaks cannot set it; set it in the entrypoint",
	"dockerfile":     "it is from Compose's first file format; use build.dockerfile",
	"log_driver":     "it is from Compose's first file format; use logging.driver",
	"log_opt":        "it is from Compose's first file format; use logging.options",
	"net":            "it is from Compose's first file format; use network_mode",
	"volume_driver":  "it is from Compose's first file format; give the volume a `driver`",
}

// ignored are the service keys that have no effect, with the reasons.
var ignored = map[string]string{
	"attach":                             "drover never attaches, like `docker compose up -d`",
	"develop":                            "it is for `docker compose watch`",
	"credential_spec":                    swarmOnly,
	"label_file":                         "the server reads no files, so only `labels` count",
	"pull_refresh_after":                 "use `drover upgrade --pull`, or x-drover.auto_upgrade",
	"deploy.endpoint_mode":               swarmOnly,
	"deploy.labels":                      swarmOnly,
	"deploy.mode":                        swarmOnly,
	"deploy.placement":                   swarmOnly,
	"deploy.rollback_config":             swarmOnly,
	"deploy.update_config":               swarmOnly,
	"deploy.restart_policy.delay":        swarmOnly,
	"deploy.restart_policy.window":       swarmOnly,
	"deploy.resources.reservations.cpus": swarmOnly,
	"deploy.resources.reservations.generic_resources": swarmOnly,
}

var refusedKeys, ignoredKeys = slices.Sorted(maps.Keys(refused)), slices.Sorted(maps.Keys(ignored))

// removeUnsupported refuses or warns of the keys that will not be honoured, and takes them out of the service.
func (p *parser) removeUnsupported(service map[string]any) {
	for _, key := range refusedKeys {
		if value := take(service, key); isSet(value) && value != false {
			p.refuse(key, "not supported: %s", refused[key])
		}
	}
	for _, key := range ignoredKeys {
		if value := take(service, key); isSet(value) && value != "replicated" {
			p.warn(key, "ignored: "+ignored[key])
		}
	}
}

// take removes the value at a dotted path, and returns it.
func take(object map[string]any, path string) any {
	key, rest, nested := strings.Cut(path, ".")
	value := object[key]
	if nested {
		inner, _ := value.(map[string]any)
		return take(inner, rest)
	}
	delete(object, key)
	return value
}

func isSet(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		return len(value) > 0
	case []any:
		return len(value) > 0
	}
	return value != nil
}
