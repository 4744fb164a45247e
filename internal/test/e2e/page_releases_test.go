package e2e

import (
	"fmt"
	"testing"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/test/enginetest"
)

func TestPageUpgradesToANewReleaseWithOneClick(t *testing.T) {
	t.Parallel()
	registry, s := enginetest.StartRegistry(t), newServer(t)
	s.env = []string{fmt.Sprintf(`DOCKER_AUTH_CONFIG={"auths": {%q: {"username": %q, "password": %q}}}`,
		registry.Host, registry.Login.Username, registry.Login.Password)}
	s.boot()
	s.mustApply(fmt.Sprintf("services: {scout: {image: %q, network_mode: none, x-drover: {follow: patch, min_uptime: 100ms}}}", s.release(registry, "1.4.2")))
	s.release(registry, "1.4.3")
	s.release(registry, "2.0.0")

	b := signedIn(t, s, api.Operator)
	b.visit("#/releases")
	b.sees("main", "1.4.2", "2.0.0")
	b.press("Upgrade " + s.name("scout") + " to 1.4.3")
	b.until("it runs the new release", func() bool { return s.agent("scout").Version == "1.4.3" })
	b.sees("main", "1.4.2 → 1.4.3")
}
