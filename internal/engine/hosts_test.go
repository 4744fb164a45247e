package engine_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
)

func TestPodmanIsRefusedByName(t *testing.T) {
	for _, offered := range []string{"1.40", "1.41"} {
		m := newMockEngine(t, "1.24", offered)
		m.answer("GET /version", http.StatusOK, `{"Version": "4.3.1", "Components": [{"Name": "Podman Engine"}, {"Name": "Conmon"}]}`)
		err := m.connect(t).Start(t.Context(), "ann")
		failWith(t, err, api.EngineUnavailable, "Podman", "Install Docker")
		if !errors.Is(err, engine.ErrPodman) || !errors.Is(err, engine.ErrUnknown) {
			t.Errorf("API %s: %v", offered, err)
		}
	}
}

// workerAskedFor returns the worker that a call would make, beside a container with these fields. It is nil if there is none.
func workerAskedFor(t *testing.T, fields string, call func(*engine.Docker) error) *container.HostConfig {
	t.Helper()
	m, asked := newMockEngine(t, "1.12", "1.41"), make(chan *container.HostConfig, 1)
	m.answer("/containers/ann/json", http.StatusOK, `{"Id": "ann", "State": {"Running": true}, "Config": {}, `+fields+`}`)
	m.routes.HandleFunc("/containers/create", func(w http.ResponseWriter, r *http.Request) {
		var request container.CreateRequest
		if err := json.NewDecoder(r.Body).Decode(&request); err != nil {
			t.Error(err)
		}
		asked <- request.HostConfig
		w.WriteHeader(http.StatusInternalServerError)
	})
	if call(m.connect(t)) == nil {
		t.Error("it succeeded without a worker")
	}
	close(asked)
	return <-asked
}

func TestTheWorkerThatEndsProcessesIsConfinedAsTheirContainerIs(t *testing.T) {
	end := func(d *engine.Docker) error { return d.EndProcesses(t.Context(), "ann", "TASK=1", 0) }
	for fields, want := range map[string]string{
		`"HostConfig": {}`: `"" []`,
		`"HostConfig": {}, "AppArmorProfile": "docker-default"`:                 `"" [apparmor=docker-default]`,
		`"HostConfig": {"UsernsMode": "host"}, "AppArmorProfile": "unconfined"`: `"host" [apparmor=unconfined]`,
	} {
		host := workerAskedFor(t, fields, end)
		more := slices.DeleteFunc(host.SecurityOpt, func(o string) bool { return o == "no-new-privileges" || o == "label=disable" })
		if got := fmt.Sprintf("%q %v", host.UsernsMode, more); got != want || host.PidMode != "container:ann" {
			t.Errorf("%s: got %s in %s, want %s", fields, got, host.PidMode, want)
		}
	}
	if workerAskedFor(t, `"HostConfig": {"Runtime": "runsc"}`, end) != nil {
		t.Error("it looked for processes that a sandbox hides")
	}
}

func TestAWorkerThatCopiesFilesIsNotRemapped(t *testing.T) {
	host := workerAskedFor(t, `"HostConfig": {}`, func(d *engine.Docker) error {
		_, err := d.StartWorker(t.Context(), engine.Worker{Mounts: []engine.WorkerMount{{HostPath: "/data", Target: "/from"}}})
		return err
	})
	if !host.UsernsMode.IsHost() {
		t.Errorf("its user namespace is %q", host.UsernsMode)
	}
}

func TestARefusalHasTheTypeOfItsReason(t *testing.T) {
	for reason, want := range map[string]error{
		"driver failed programming external connectivity: Bind for 0.0.0.0:80 failed: port is already allocated": engine.ErrAddressInUse,
		"Address already in use":                                  engine.ErrAddressInUse,
		"mkdir /var/lib/docker/overlay2: no space left on device": engine.ErrDiskFull,
		"No such image: scout:1":                                  engine.ErrNoImage,
		"network 4f1f6b8 not found":                               engine.ErrNoNetwork,
	} {
		err := engine.Refused(reason)
		if failWith(t, err, api.EngineRefused, reason); !errors.Is(err, want) {
			t.Errorf("%q is not %q", reason, want)
		}
	}
	if err := engine.Refused(`exec: "already": executable file not found`); errors.Is(err, engine.ErrAddressInUse) {
		t.Errorf("%v is taken for an address in use", err)
	}
}
