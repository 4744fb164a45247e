package enginetest_test

import (
	"testing"

	. "github.com/drover/drover/internal/test/enginetest"
)

func TestAVolumeIsFoundByItsName(t *testing.T) {
	onBoth(t, func(w *world) {
		id := w.create(w.blueprint(Behaviour{Volumes: []string{"/data"}}))
		volume := w.inspect(id).Volumes["/data"]
		for name, want := range map[string]bool{volume: true, Name(): false} {
			there, err := w.HasVolume(w.ctx, name)
			w.equal("the volume "+name+" exists", []any{there, err}, []any{want, nil})
		}
	})
}
