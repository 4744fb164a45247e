package compose

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

const composeTimeout = 30 * time.Second

var (
	hashLine  = regexp.MustCompile(`(?m)^(\S+) ([0-9a-f]{64})\r?$`)
	v2OrLater = regexp.MustCompile(`^v?([2-9]|\d\d+)\.`)
)

// Hashes returns the config-hash that the user's own Compose gives each service. With those in their labels,
// Compose recognises drover's containers as its own. Without a Compose of version 2 or later there are none.
func (p *Project) Hashes(ctx context.Context) (map[string]string, error) {
	cache := p.readHashCache()
	if cache.Hashes != nil {
		return cache.Hashes, nil
	}
	hashes, err := p.askCompose(ctx)
	if err == nil && len(hashes) > 0 {
		cache.save(hashes)
	}
	return hashes, err
}

func (p *Project) askCompose(ctx context.Context) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, composeTimeout)
	defer cancel()
	plugin, standalone := program{"docker", "compose"}, program{"docker-compose"}
	hashes, err := p.hashesFrom(ctx, plugin) // the usual case costs one run
	switch {
	case err == nil || ctx.Err() != nil || plugin.isV2OrLater(ctx):
		return hashes, err
	case standalone.isV2OrLater(ctx):
		return p.hashesFrom(ctx, standalone)
	}
	return nil, nil
}

func (p *Project) hashesFrom(ctx context.Context, compose program) (map[string]string, error) {
	args, stdin := []string{"--project-name=" + p.model.Name}, []byte(nil)
	args = flagEach(args, "--file", p.options.Files...)
	args = flagEach(args, "--env-file", p.options.EnvFiles...)
	args = flagEach(args, "--profile", p.options.Profiles...)
	for _, s := range p.sources {
		if s.path == "-" {
			stdin = s.text
		}
	}
	hashes, err := compose.hashes(ctx, stdin, args...)
	if err != nil || len(p.withEnvFile) == 0 {
		return hashes, err
	}
	// Many releases of Compose leave env_file out of `config --hash`, but not out of the label. The output of `config`
	// has those variables merged in, so that output is hashed instead.
	merged, err := compose.run(ctx, stdin, append(args, "config")...)
	if err != nil {
		return nil, err
	}
	ofMerged, err := compose.hashes(ctx, merged, "--file=-", "--profile=*", "--project-name="+p.model.Name, "--project-directory="+p.model.WorkingDir)
	for _, name := range p.withEnvFile {
		hashes[name] = ofMerged[name]
	}
	return hashes, err
}

// program is a command with its first arguments.
type program []string

func (p program) run(ctx context.Context, stdin []byte, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, p[0], append(p[1:len(p):len(p)], args...)...)
	cmd.Stdin, cmd.Stderr, cmd.WaitDelay = bytes.NewReader(stdin), &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		said := strings.TrimSpace(stderr.String())
		return nil, fmt.Errorf("`%s config` failed (%w): %s", strings.Join(p, " "), err, said[strings.LastIndex(said, "\n")+1:])
	}
	return out, nil
}

func (p program) isV2OrLater(ctx context.Context) bool {
	version, err := p.run(ctx, nil, "version", "--short")
	return err == nil && v2OrLater.Match(version)
}

func (p program) hashes(ctx context.Context, stdin []byte, args ...string) (map[string]string, error) {
	out, err := p.run(ctx, stdin, append(args, "config", "--hash=*")...)
	hashes := map[string]string{}
	for _, line := range hashLine.FindAllSubmatch(out, -1) {
		hashes[string(line[1])] = string(line[2])
	}
	return hashes, err
}

// flagEach adds a flag for each value that is not empty. As one word, a value cannot pass for another flag.
func flagEach(args []string, flag string, values ...string) []string {
	for _, value := range values {
		if value != "" {
			args = append(args, flag+"="+value)
		}
	}
	return args
}
