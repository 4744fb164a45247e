package supervisor_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/drover/drover/supervisor/internal/sim"
)

// otherWriters are people and programs that drover does not know of. They
// write, rename and delete files in ann's folder while a random history plays.
// Whatever they have written, and have not replaced themselves, must be there or in a checkpoint.
type otherWriters struct {
	*sim.DataWorld
	rand    *rand.Rand
	written int
	want    map[string]bool // the texts, each of which is written once
}

func newOtherWriters(w *sim.DataWorld, h *dataHistory) *otherWriters {
	o := &otherWriters{DataWorld: w, rand: h.rand, want: map[string]bool{}}
	h.between = o.write
	return o
}

func (o *otherWriters) write() {
	name := func() string { return o.Disk("ann").Path(fmt.Sprintf("/data/note-%d", o.rand.IntN(4))) }
	from, to := name(), name()
	replaced, _ := os.ReadFile(to) // there may be none
	switch o.rand.IntN(12) {
	case 0:
		if os.Remove(to) != nil {
			return
		}
	case 1:
		if from == to || os.Rename(from, to) != nil {
			return
		}
	default:
		o.written++
		text := fmt.Sprint("version ", o.written)
		sim.Must(0, os.WriteFile(to, []byte(text), 0o600))
		o.want[text] = true
	}
	delete(o.want, string(replaced))
}

func (o *otherWriters) check() {
	for _, pattern := range []string{o.Disk("ann").Path("/data/note-*"), filepath.Join(o.Folder("ann"), "*/data/*/note-*")} {
		for _, file := range sim.Must(filepath.Glob(pattern)) {
			text, _ := os.ReadFile(file) // retention may just have removed it
			delete(o.want, string(text))
		}
	}
	if len(o.want) > 0 {
		o.T.Errorf("these are in no folder and no checkpoint: %q", slices.Sorted(maps.Keys(o.want)))
	}
}
