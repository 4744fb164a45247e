package enginetest_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/drover/drover/internal/engine"
	. "github.com/drover/drover/internal/test/enginetest"
)

func TestTheDatabaseImagesKeepTheirDataOverARestart(t *testing.T) {
	for name, database := range map[string]struct {
		build       func(testing.TB, string) string
		write, read []string
	}{
		"postgres": {PostgresImage, []string{"psql", "-c", "create table t as select 42"}, []string{"psql", "-Atc", "table t"}},
		"redis":    {RedisImage, []string{"redis-cli", "set", "t", "42"}, []string{"redis-cli", "get", "t"}},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(w *world) {
				if w.fake != nil {
					return // it runs no programs
				}
				bp := w.blueprint(Behaviour{})
				bp.Image = Name()
				bp.ImageID = database.build(w, bp.Image)
				id := w.create(bp)
				var answer bytes.Buffer
				for _, command := range [][]string{database.write, database.read} {
					answer.Reset()
					w.ok(w.Start(w.ctx, id))
					w.until("it is healthy", func() bool { return w.inspect(id).Health == engine.Healthy })
					_, err := w.ExecRun(w.ctx, w.execID(id, command...), nil, &answer, &answer)
					w.ok(err)
					w.ok(w.Stop(w.ctx, id, time.Minute))
				}
				w.equal("what was written", answer.String(), "42\n")
			})
		})
	}
}
