package enginetest

import (
	"bytes"
	"compress/gzip"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/drover/drover/internal/api"
)

// Registry is a private registry on loopback, where the engine needs no TLS.
type Registry struct {
	Host  string
	Login api.Login

	t      testing.TB
	dir    string
	halves map[string]map[string][]byte // manifests, by name and platform
}

// StartRegistry runs Debian's docker-registry until the test ends, or skips the test.
func StartRegistry(t testing.TB) *Registry {
	t.Helper()
	program, err := exec.LookPath("docker-registry")
	if err != nil {
		Missing(t, "a registry: apt install docker-registry")
	}
	r := &Registry{Login: api.Login{Username: "tester", Password: "pä:ss " + rand.Text()}, t: t, dir: t.TempDir(), halves: map[string]map[string][]byte{}}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	r.check(err)
	r.Host = free.Addr().String()
	hash, err := bcrypt.GenerateFromPassword([]byte(r.Login.Password), bcrypt.MinCost)
	r.check(err)
	users, config := filepath.Join(r.dir, "htpasswd"), filepath.Join(r.dir, "config.yml")
	r.check(os.WriteFile(users, fmt.Appendf(nil, "%s:%s\n", r.Login.Username, hash), 0o600))
	r.check(os.WriteFile(config, fmt.Appendf(nil,
		"{version: 0.1, storage: {filesystem: {rootdirectory: %q}}, http: {addr: %q}, auth: {htpasswd: {realm: test, path: %q}}}",
		r.dir, r.Host, users), 0o600))

	server := exec.Command(program, "serve", config)
	r.check(free.Close())
	r.check(server.Start())
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", r.Host); err == nil {
			r.check(conn.Close())
			return r
		} else if time.Now().After(deadline) {
			t.Fatalf("the registry did not start: %v", err)
		}
	}
}

// Publish puts a new image of the test agent at Host/name:latest, unknown to the engine, and returns that
// reference. Whatever the engine pulls of it is the test's to remove.
func (r *Registry) Publish(name string, does Behaviour) (ref string) {
	r.t.Helper()
	layer, err := agentLayer()
	r.check(err)
	r.publish(name, "latest", does, layer)
	return r.Host + "/" + name
}

// PublishDamaged is Publish for an image whose layer the registry has lost, so that its pull fails part-way.
func (r *Registry) PublishDamaged(name string) (ref string) {
	r.t.Helper()
	layer, err := archiveOf(map[string][]byte{"unique": []byte(rand.Text())})
	r.check(err)
	_, digest := r.publish(name, "latest", Behaviour{}, layer.Bytes())
	sum := strings.TrimPrefix(digest, "sha256:")
	r.check(os.RemoveAll(filepath.Join(r.dir, "docker/registry/v2/blobs/sha256", sum[:2], sum)))
	return r.Host + "/" + name
}

// PublishPlatforms is Publish for one half of a multi-platform image, or several. The platforms that it does not
// name, as "linux/arm64", stay as they were. It also returns the digest of each platform's manifest.
func (r *Registry) PublishPlatforms(name string, platforms ...string) (ref string, digests map[string]string) {
	r.t.Helper()
	program, err := AgentProgram()
	r.check(err)
	layer, err := archiveOf(map[string][]byte{Agent[1:]: program, "unique": []byte(rand.Text())}) // so that a pull fetches it
	r.check(err)
	if r.halves[name] == nil {
		r.halves[name] = map[string][]byte{}
	}
	for _, platform := range platforms {
		r.halves[name][platform], _ = r.publish(name, "half", Behaviour{Platform: platform}, layer.Bytes())
	}
	digests = map[string]string{}
	var entries []string
	for platform, manifest := range r.halves[name] {
		system, architecture, _ := strings.Cut(platform, "/")
		digests[platform] = digestOf(manifest)
		entries = append(entries, fmt.Sprintf(`{"mediaType": %q, "size": %d, "digest": %q, "platform": {"os": %q, "architecture": %q}}`,
			manifestType, len(manifest), digests[platform], system, architecture))
	}
	r.send(http.MethodPut, "http://"+r.Host+"/v2/"+name+"/manifests/latest", listType,
		fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "manifests": [%s]}`, listType, strings.Join(entries, ",")))
	return r.Host + "/" + name, digests
}

const (
	manifestType = "application/vnd.docker.distribution.manifest.v2+json"
	listType     = "application/vnd.docker.distribution.manifest.list.v2+json"
)

func (r *Registry) publish(name, tag string, does Behaviour, layer []byte) (manifest []byte, layerDigest string) {
	config, err := imageJSON(does, layer)
	r.check(err)
	var packed bytes.Buffer
	packer, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression) // a valid level
	_, err = packer.Write(layer)
	r.check(err)
	r.check(packer.Close())

	base := "http://" + r.Host + "/v2/" + name
	upload := func(kind string, blob []byte) string {
		session := r.send(http.MethodPost, base+"/blobs/uploads/", "", nil)
		r.send(http.MethodPut, session+"&digest="+digestOf(blob), "application/octet-stream", blob)
		return fmt.Sprintf(`{"mediaType": "application/vnd.docker.%s", "size": %d, "digest": %q}`, kind, len(blob), digestOf(blob))
	}
	manifest = fmt.Appendf(nil, `{"schemaVersion": 2, "mediaType": %q, "config": %s, "layers": [%s]}`,
		manifestType, upload("container.image.v1+json", config), upload("image.rootfs.diff.tar.gzip", packed.Bytes()))
	r.send(http.MethodPut, base+"/manifests/"+tag, manifestType, manifest)
	return manifest, digestOf(packed.Bytes())
}

func (r *Registry) send(method, url, contentType string, body []byte) (location string) {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	r.check(err)
	request.Close = true
	request.SetBasicAuth(r.Login.Username, r.Login.Password)
	request.Header.Set("Content-Type", contentType)
	reply, err := http.DefaultClient.Do(request)
	r.check(err)
	r.check(reply.Body.Close())
	if reply.StatusCode >= http.StatusMultipleChoices {
		r.t.Fatalf("%s %s: %s", method, url, reply.Status)
	}
	return reply.Header.Get("Location")
}

func (r *Registry) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func digestOf(blob []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(blob)) }
