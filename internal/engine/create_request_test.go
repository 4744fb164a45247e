package engine_test

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
)

// recorder plays an engine of any version that has everything, and keeps what it is asked.
type recorder struct {
	*engine.Docker
	mu      sync.Mutex
	calls   []string // each with its query and its body
	created container.CreateRequest
}

func record(t *testing.T, version, logDriver string) *recorder {
	r, mock := &recorder{}, newMockEngine(t, version, version)
	mock.routes.HandleFunc("/", func(w http.ResponseWriter, req *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		body, _ := io.ReadAll(req.Body)
		r.calls = append(r.calls, fmt.Sprintf("%s %s", req.URL, body))
		if req.URL.Path == "/containers/create" {
			r.created = container.CreateRequest{}
			_ = json.Unmarshal(body, &r.created)
		}
		_, _ = fmt.Fprintf(w, `{"Id": "id", "Name": %q, "LoggingDriver": %q, "Config": {"Volumes": {"/declared/": {}}},
			"Mounts": [{"Destination": "/declared"}]}`, path.Base(req.URL.Path), logDriver)
	})
	r.Docker = mock.connect(t)
	return r
}

// create returns the calls that making the container takes.
func (r *recorder) create(t *testing.T, b engine.Blueprint) ([]string, error) {
	r.mu.Lock()
	r.calls = nil
	r.mu.Unlock()
	b.Name, b.Image = "new", b.Spec.Image
	_, err := r.Create(t.Context(), b)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls, err
}

func (r *recorder) mustCreate(t *testing.T, b engine.Blueprint) container.CreateRequest {
	t.Helper()
	if _, err := r.create(t, b); err != nil {
		t.Fatal(err)
	}
	return r.created
}

// specWith is the service "app" with these keys, in a project with the networks a and b and the volume data.
func specWith(t *testing.T, keys string) spec.Spec {
	t.Helper()
	return specIn(t, "lab", `"networks": {"a": {}, "b": {}, "six": {"enable_ipv4": false}}, "volumes": {"data": {}}`, `"image": "app", `+keys)
}

func specIn(t *testing.T, project, definitions, keys string) spec.Spec {
	t.Helper()
	parsed, err := spec.ParseProject(fmt.Appendf(nil, `{"name": %q, %s, "services": {"app": {%s}}}`, project, definitions, strings.TrimSuffix(keys, ", ")), nil)
	if err != nil {
		t.Fatal(err)
	}
	return parsed.Specs[0]
}

func TestAKeyIsRefusedBelowItsAPIFloorAndSentFromThere(t *testing.T) {
	mount := func(options string) string { return `"volumes": [{"target": "/t", ` + options + `}]` }
	for _, c := range []struct{ key, below, floor, keys, sent string }{
		{"create_host_path", "1.41", "1.42", mount(`"type": "bind", "source": "/s", "bind": {"recursive": "disabled"}`), `"CreateMountpoint":true`},
		{"annotations", "1.42", "1.43", `"annotations": {"a": "b"}`, `"Annotations":{"a":"b"}`},
		{"recursive", "1.43", "1.44", mount(`"type": "bind", "source": "/s", "bind": {"recursive": "writable"}`), `"ReadOnlyNonRecursive":true`},
		{"devices", "1.43", "1.44", `"devices": ["nvidia.com/gpu=all"]`, `"Driver":"cdi","Count":0,"DeviceIDs":["nvidia.com/gpu=all"]`},
		{"mac_address", "1.43", "1.44", `"networks": {"a": {}, "b": {"mac_address": "02:00:00:00:00:01"}}`, `"MacAddress":"02:00:00:00:00:01"`},
		{"subpath", "1.44", "1.45", mount(`"type": "volume", "source": "data", "volume": {"subpath": "sub"}`), `"Subpath":"sub"`},
		{"image", "1.47", "1.48", mount(`"type": "image", "source": "model"`), `"Type":"image"`},
		{"gw_priority", "1.47", "1.48", `"networks": {"a": {"gw_priority": 7}}`, `"GwPriority":7`},
		{"enable_ipv4", "1.47", "1.48", `"networks": ["six"]`, `"lab_six"`},
		{"interface_name", "1.48", "1.49", `"networks": {"a": {"interface_name": "lan"}}`, `endpoint.ifname":"lan"`},
	} {
		t.Run(c.key, func(t *testing.T) {
			s, old := specWith(t, c.keys), record(t, c.below, "local")
			_, checked := old.Check(t.Context(), s)
			prepared := old.Prepare(t.Context(), s)
			calls, created := old.create(t, engine.Blueprint{Spec: s})
			for _, err := range []error{checked, prepared, created} {
				if api.CodeOf(err) != api.Invalid || !strings.Contains(err.Error(), c.key+": needs Docker") || !strings.Contains(err.Error(), c.floor) || calls != nil {
					t.Errorf("on API %s: got %v after %q", c.below, err, calls)
				}
			}
			if calls, err := record(t, c.floor, "local").create(t, engine.Blueprint{Spec: s}); err != nil || !strings.Contains(strings.Join(calls, ""), c.sent) {
				t.Errorf("on API %s: got %v after %q", c.floor, err, calls)
			}
		})
	}
}

func TestWhatAPI144ChangedWorksOnBothSides(t *testing.T) {
	s := specWith(t, `"networks": {"a": {}, "b": {"priority": 1}}, "mac_address": "02:00:00:00:00:01", "platform": "linux/arm64/v8",
		"healthcheck": {"test": "ok", "start_period": "9s", "start_interval": "1s"}, "logging": {"driver": "none"}`)
	for version, want := range map[string]string{
		"1.41": `[lab_b] "02:00:00:00:00:01" "" 0s, 2 calls, 1 notes`,
		"1.43": `[lab_b] "02:00:00:00:00:01" "" 0s, 2 calls, 1 notes`,
		"1.44": `[lab_a lab_b] "" "02:00:00:00:00:01" 1s, 1 calls, 0 notes`,
	} {
		r := record(t, version, "local")
		notes, err := r.Check(t.Context(), s)
		calls, created := r.create(t, engine.Blueprint{Spec: s})
		if err != nil || created != nil || !strings.Contains(calls[0], "platform=linux%2Farm64%2Fv8") {
			t.Fatal(err, created, calls)
		}
		endpoints := r.created.NetworkingConfig.EndpointsConfig
		got := fmt.Sprintf("%v %q %q %s, %d calls, %d notes", slices.Sorted(maps.Keys(endpoints)),
			r.created.MacAddress, endpoints["lab_b"].MacAddress, r.created.Healthcheck.StartInterval, len(calls), len(notes)) //nolint:staticcheck // It is the older field that is tested.
		if got != want {
			t.Errorf("API %s: got %s, want %s", version, got, want)
		}
	}
}

func TestLogsAreCappedOnlyWhereTheDriverAllowsAndTheSpecIsSilent(t *testing.T) {
	for _, c := range [][3]string{
		{"json-file", ``, "{json-file map[max-file:3 max-size:10m]}"},
		{"json-file", `"logging": {"options": {"max-file": "9"}}`, "{json-file map[max-file:9 max-size:10m]}"},
		{"json-file", `"logging": {"options": {"max-size": "1g"}}`, "{ map[max-size:1g]}"},
		{"json-file", `"logging": {"driver": "syslog", "options": {"tag": "a"}}`, "{syslog map[tag:a]}"},
		{"journald", ``, "{ map[]}"},
		{"journald", `"logging": {"driver": "json-file"}`, "{json-file map[max-file:3 max-size:10m]}"},
	} {
		if got := fmt.Sprint(record(t, "1.41", c[0]).mustCreate(t, engine.Blueprint{Spec: specWith(t, c[1])}).HostConfig.LogConfig); got != c[2] {
			t.Errorf("%s, %s: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestAContainerGetsComposesLabelsAndDroversDefaults(t *testing.T) {
	r := record(t, "1.41", "local")
	s := specWith(t, `"restart": "always", "labels": {"own": "1", "com.docker.compose.config-hash": "made-up"}, "environment": ["A=1", "UNSET", "DROVER_URL=own"]`)
	b := engine.Blueprint{Spec: s, ImageID: "sha256:1", Labels: map[string]string{"drover.agent": s.Name}, Env: map[string]string{"DROVER_URL": "given"}, APIDir: "/data/agent"}
	c := r.mustCreate(t, b)
	got := strings.ReplaceAll(fmt.Sprintln(c.Labels, c.Env, *c.StopTimeout, c.HostConfig.RestartPolicy.Name, c.NetworkingConfig.EndpointsConfig["lab_default"].Aliases), "com.docker.compose.", "")
	want := "map[container-number:1 depends_on: image:sha256:1 oneoff:False project:lab service:app drover.agent:lab-app-1 own:1] [A=1 DROVER_URL=given UNSET] 30 unless-stopped [lab-app-1 app]\n"
	if got != want {
		t.Errorf("got  %swant %s", got, want)
	}
	if m := c.HostConfig.Mounts; len(m) != 1 || m[0].Source != "/data/agent" || m[0].Target != engine.APIMount || !m[0].ReadOnly {
		t.Errorf("the API's folder: got %+v", m)
	}
	b.Spec.Origin.Hash = "theirs"
	if calls, err := r.create(t, b); err != nil || len(calls) != 1 || r.created.Labels["com.docker.compose.config-hash"] != "theirs" {
		t.Errorf("want one call, with Compose's hash: got %v, %q", err, calls)
	}
	b.Spec = b.Spec.Following("app:2")
	if hash := r.mustCreate(t, b).Labels["com.docker.compose.config-hash"]; hash != "" {
		t.Errorf("with the hash %q, Compose would replace a followed release with the file's", hash)
	}
}

func TestAVolumeIsCarriedOnlyWhereAnAnonymousOneWouldBeMade(t *testing.T) {
	carry := map[string]string{"/own": "v1", "/declared": "v2", "/named": "v3", "/dropped": "v4"}
	for keys, want := range map[string]string{
		`"volumes": ["/own", "data:/named"]`:  "[lab_data:/named:rw v1:/own:rw v2:/declared:rw]",
		`"volumes": ["/host:/declared:ro,z"]`: "[/host:/declared:ro,z]",
		`"tmpfs": "/declared/:size=1m"`:       "[]",
		`"volumes_from": ["container:db:ro"]`: "[]",
	} {
		host := record(t, "1.41", "local").mustCreate(t, engine.Blueprint{Spec: specWith(t, keys), Carry: carry}).HostConfig
		if got := fmt.Sprint(host.Binds); got != want || host.Mounts != nil {
			t.Errorf("%s: got %s and %v, want %s", keys, got, host.Mounts, want)
		}
	}
}

func TestGPUsAreRequestedByEitherKey(t *testing.T) {
	s := specWith(t, `"gpus": "all", "deploy": {"resources": {"reservations": {"devices": [{"driver": "nvidia", "device_ids": ["1"], "capabilities": ["gpu", "compute"]}]}}}`)
	got := fmt.Sprint(record(t, "1.41", "local").mustCreate(t, engine.Blueprint{Spec: s}).HostConfig.DeviceRequests)
	if want := "[{nvidia 0 [1] [[compute gpu]] map[]} { -1 [] [[gpu]] map[]}]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// A field that is hashed and then forgotten here would be accepted, replace the container, and do nothing.
func TestEveryFieldOfASpecReachesTheEngine(t *testing.T) {
	r := record(t, "1.51", "local")
	request := func(s spec.Spec) string {
		s.Image = "app"
		calls, err := r.create(t, engine.Blueprint{Spec: s})
		if err != nil {
			t.Fatal(err)
		}
		return strings.Join(calls, "\n")
	}
	request(spec.Spec{}) // the first also asks for the log driver
	plain := request(spec.Spec{})
	for _, field := range reflect.VisibleFields(reflect.TypeFor[spec.Spec]()) {
		if len(field.Index) == 1 { // not part of Process, Network, Storage, Resources or Security
			continue
		}
		var s spec.Spec
		fillIn(reflect.ValueOf(&s).Elem().FieldByIndex(field.Index))
		if request(s) == plain {
			t.Errorf("%s changes nothing", field.Name)
		}
	}
}

func fillIn(v reflect.Value) {
	switch v.Kind() {
	case reflect.Bool:
		v.SetBool(true)
	case reflect.String:
		v.SetString("7")
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fillIn(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fillIn(v.Index(0))
	case reflect.Map:
		item := reflect.New(v.Type().Elem()).Elem()
		fillIn(item)
		v.Set(reflect.MakeMap(v.Type()))
		v.SetMapIndex(reflect.ValueOf("7"), item)
	case reflect.Struct:
		for _, field := range v.Fields() {
			fillIn(field)
		}
	default:
		v.Set(reflect.ValueOf(7).Convert(v.Type()))
	}
}
