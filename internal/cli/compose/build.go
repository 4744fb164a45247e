package compose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/compose-spec/compose-go/v2/types"

	"github.com/drover/drover/internal/api"
)

// Build is an image that `docker build` is to make.
type Build struct {
	Service string
	Image   string
	// Published is set if the image is to be built only where it cannot be pulled, as Compose has it.
	Published bool
	Platform  string
	Problem   error // why it cannot be built, as far as that is known before trying

	args  []string
	env   []string
	stdin string
}

// Builds returns what must be built before an apply, each image after those that it is built from: the images that
// are missing and those with `pull_policy: build`, or every image if all is set.
func (p *Project) Builds(all bool, exists func(image string) (bool, error)) (builds []Build, err error) {
	seen := map[string]bool{}
	var visit func(s types.ServiceConfig)
	visit = func(s types.ServiceConfig) {
		image := p.imageOf(s)
		if s.Build == nil || seen[image] || err != nil {
			return
		}
		seen[image] = true
		if !all && s.PullPolicy != types.PullPolicyBuild {
			var present bool
			if present, err = exists(image); present {
				return
			}
		}
		for _, from := range s.Build.AdditionalContexts {
			if base, ok := p.serviceIn(from); ok {
				visit(base)
			}
		}
		build := p.buildOf(s)
		build.Published = !all && s.Image != "" && s.PullPolicy != types.PullPolicyBuild && s.PullPolicy != types.PullPolicyNever
		builds = append(builds, build)
	}
	for _, s := range p.Specs {
		visit(p.model.Services[s.Service])
	}
	return builds, err
}

func (p *Project) imageOf(s types.ServiceConfig) string {
	return cmp.Or(s.Image, p.model.Name+"-"+s.Name)
}

// serviceIn returns the service that a build context such as "service:base" names, even if its profile is off.
func (p *Project) serviceIn(context string) (types.ServiceConfig, bool) {
	name, named := strings.CutPrefix(context, types.ServicePrefix)
	s, exists := p.model.AllServices()[name]
	return s, named && exists
}

func (p *Project) buildOf(s types.ServiceConfig) Build {
	c, field := s.Build, "services."+s.Name+".build"
	b := Build{Service: s.Name, Image: p.imageOf(s), Platform: s.Platform, stdin: c.DockerfileInline}
	refuse := func(format string, args ...any) {
		b.Problem = cmp.Or(b.Problem, p.sources.locate(api.Invalidf(field, format, args...)))
	}
	dockerfile := c.Dockerfile
	if filepath.IsAbs(c.Context) { // and not a URL
		if _, err := os.Stat(c.Context); err != nil {
			refuse("the build context %s does not exist", c.Context)
		}
		if !filepath.IsAbs(dockerfile) {
			dockerfile = filepath.Join(c.Context, dockerfile)
		}
		if _, err := os.Stat(dockerfile); err != nil && c.Dockerfile != "Dockerfile" { // Docker finds that one in lower case too
			refuse("%s does not exist", dockerfile)
		}
	}
	if c.DockerfileInline != "" {
		dockerfile = "-"
	}
	b.args = buildFlags(c, []string{"build", "--tag=" + b.Image})
	if c.Dockerfile != "Dockerfile" {
		b.args = flagEach(b.args, "--file", dockerfile)
	}
	b.args = flagEach(b.args, "--platform", s.Platform)
	if s.Platform == "" && len(c.Platforms) == 1 { // of several, the builder takes the host's
		b.args = flagEach(b.args, "--platform", c.Platforms...)
	}
	for _, context := range c.AdditionalContexts.Values() {
		name, from, _ := strings.Cut(context, "=")
		if base, ok := p.serviceIn(from); ok {
			context = name + "=docker-image://" + p.imageOf(base)
		}
		b.args = flagEach(b.args, "--build-context", context)
	}
	for _, use := range c.Secrets {
		id := "id=" + cmp.Or(use.Target, use.Source)
		switch secret := p.model.Secrets[use.Source]; {
		case secret.File != "":
			b.args = flagEach(b.args, "--secret", id+`,"src=`+strings.ReplaceAll(secret.File, `"`, `""`)+`"`) // the flag is a line of CSV
		case secret.Environment != "":
			b.args, b.env = flagEach(b.args, "--secret", id+",env="+secret.Environment), append(b.env, secret.Environment+"="+secret.Content)
		default:
			refuse("the secret %q is not defined with `file` or `environment` under the top-level `secrets`", use.Source)
		}
	}
	b.args = append(b.args, "--", c.Context)
	return b
}

// Run builds the image with the user's own docker command, and so with their builder, cache and logins.
func (b Build) Run(ctx context.Context, progress io.Writer) error {
	cmd := exec.CommandContext(ctx, "docker", b.args...)
	// An attestation holds the time, so with one a build that changed nothing would still make a new image.
	cmd.Env = append(append([]string{"BUILDX_NO_DEFAULT_ATTESTATIONS=1"}, os.Environ()...), b.env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(b.stdin), progress, progress
	switch err := cmd.Run(); {
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("service %q must be built, and there is no docker command on the PATH; install it, or build %s elsewhere", b.Service, b.Image)
	case err != nil:
		return fmt.Errorf("the build of service %q failed (%w), so nothing was applied", b.Service, err)
	}
	return nil
}
