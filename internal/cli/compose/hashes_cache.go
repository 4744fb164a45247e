package compose

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/cpuguy83/dockercfg"
)

// hashCache is Compose's last answer for a project. Asking takes most of an apply that changes nothing, and the same
// Compose gives the same answer for the same project. If the cache cannot be read or written, Compose is asked again.
type hashCache struct {
	path   string
	Inputs string            `json:"question"` // a digest of the project and of the Compose programs
	Hashes map[string]string `json:"hashes"`
}

// readHashCache returns the cache with its Hashes if neither the project nor Compose has changed, and otherwise an empty one.
func (p *Project) readHashCache() hashCache {
	dir, err := os.UserCacheDir()
	installed := composePrograms()
	if err != nil || installed == nil { // there would be no telling when Compose is upgraded
		return hashCache{}
	}
	digest := sha256.New()
	_, _ = fmt.Fprintf(digest, "%q %q", installed, p.Request.Project)
	for _, s := range p.sources {
		_, _ = fmt.Fprintf(digest, "%q", s.text)
	}
	blank := hashCache{path: filepath.Join(dir, "drover", "compose-"+p.model.Name+".json"), Inputs: hex.EncodeToString(digest.Sum(nil))}
	var kept hashCache
	if raw, err := os.ReadFile(blank.path); err != nil || json.Unmarshal(raw, &kept) != nil || kept.Inputs != blank.Inputs {
		return blank
	}
	return kept
}

func (c hashCache) save(hashes map[string]string) {
	c.Hashes = hashes
	if raw, err := json.Marshal(c); err == nil && c.path != "" && os.MkdirAll(filepath.Dir(c.path), 0o700) == nil {
		_ = os.WriteFile(c.path, raw, 0o600)
	}
}

// composePrograms describes each Compose that could be the one that runs, so that an upgrade shows.
func composePrograms() (programs []string) {
	path, _ := dockercfg.ConfigPath()
	var config struct{ CLIPluginsExtraDirs []string }
	if raw, err := os.ReadFile(path); err == nil && json.Unmarshal(raw, &config) != nil {
		return nil
	}
	standalone, _ := exec.LookPath("docker-compose")
	places := []string{standalone}
	for _, dir := range append(config.CLIPluginsExtraDirs, filepath.Join(filepath.Dir(path), "cli-plugins"),
		"/usr/local/lib/docker/cli-plugins", "/usr/local/libexec/docker/cli-plugins", "/usr/lib/docker/cli-plugins", "/usr/libexec/docker/cli-plugins") {
		places = append(places, filepath.Join(dir, "docker-compose"))
	}
	for _, place := range places {
		if info, err := os.Stat(place); err == nil {
			programs = append(programs, fmt.Sprint(place, " ", info.Size(), " ", info.ModTime().UnixNano()))
		}
	}
	return programs
}
