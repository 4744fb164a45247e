package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/client"
	"github.com/docker/docker/pkg/jsonmessage"

	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/spec"
)

// pullStall is how long a pull may be silent. A whole pull has no limit: images are gigabytes.
const pullStall = 10 * time.Minute

// Pull fetches the spec's image, with the login that auth holds for its registry or else this user's own.
// progress, which may be nil, gets "2 of 5 layers" whenever a layer is found or finished.
func (d *Docker) Pull(ctx context.Context, s spec.Spec, auth api.Credentials, progress func(string)) error {
	cli, err := d.conn(ctx)
	if err != nil {
		return err
	}
	host := registryOf(s.Image)
	login, found := forRegistry(auth, host)
	var warnings []string
	if !found {
		auth, warnings = Credentials([]string{s.Image})
		login = auth[host]
	}
	header, err := registry.EncodeAuthConfig(registry.AuthConfig{
		Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, ServerAddress: loginKey(host),
	})
	if err != nil {
		return err
	}

	err = pull(ctx, cli, s.Image, image.PullOptions{RegistryAuth: header, Platform: s.Platform}, progress)
	if ctx.Err() != nil {
		return classify(ctx.Err())
	}
	if err == nil { // a stream that was cut short can look like one that ended
		_, err = d.Image(ctx, s.Image)
	}
	if err == nil || errors.Is(classify(err), ErrUnknown) {
		return classify(err)
	}
	cause := strings.Join(append([]string{engineText(err)}, warnings...), "; ")
	return api.Errorf(api.PullFailed, "cannot pull %s: %s. Check the name and, for a private image, run `docker login %s`", s.Image, cause, host)
}

// pull reads the stream to its end, because a failure part-way comes inside an HTTP 200.
func pull(ctx context.Context, cli *client.Client, ref string, options image.PullOptions, progress func(string)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	watchdog := time.AfterFunc(pullStall, cancel)
	defer watchdog.Stop()
	stalled := func(err error) error {
		if ctx.Err() != nil {
			return fmt.Errorf("no progress for %s", pullStall)
		}
		return err
	}
	stream, err := cli.ImagePull(ctx, ref, options)
	if err != nil {
		return stalled(err)
	}
	defer stream.Close() //nolint:errcheck // only read

	layers, done := map[string]bool{}, map[string]bool{}
	for decoder := json.NewDecoder(stream); ; watchdog.Reset(pullStall) {
		var m jsonmessage.JSONMessage
		if err := decoder.Decode(&m); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return stalled(err)
		}
		if m.Error != nil {
			return m.Error
		}
		switch m.Status {
		case "Pull complete", "Already exists":
			layers[m.ID], done[m.ID] = true, true
		case "Pulling fs layer":
			layers[m.ID] = true
		default:
			continue
		}
		if progress != nil {
			progress(fmt.Sprintf("%d of %d layers", len(done), len(layers)))
		}
	}
}
