package layer

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/docker/go-units"

	"github.com/drover/drover/internal/engine"
	"github.com/drover/drover/internal/spec"
	"github.com/drover/drover/internal/worker/tree"
	"github.com/drover/drover/supervisor/internal/roster"
)

const (
	// entryCost is what an entry counts for beside its content, so that empty files have a limit too.
	entryCost = 1024
	// mayPassOver is how much of an archive is read in vain, beyond what it has given, before its rest is asked for in parts.
	mayPassOver = 1 << 20
	// keepWithin bounds a copy. What it has not reached by then is given up.
	keepWithin = 5 * time.Minute
)

var errTooSlow = errors.New("copying them took too long")

// Source is a container that is about to be removed.
type Source struct {
	Set   // what is known of it beforehand; without an ID it gets one of its own
	Agent string
	Specs []spec.Spec // as Worth takes them
}

// Keep saves a stopped container's files, if it has any that are worth it. Repeating it does nothing. The set's notes name
// what it holds and what it lacks. An error means that none were kept.
func (k *Keeper) Keep(from Source) error {
	sets, _ := k.sets(from.Agent)
	if slices.ContainsFunc(sets, func(s Set) bool { return s.Container == from.Container }) {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(context.Background(), keepWithin, errTooSlow)
	defer cancel()
	changed, err := k.engine.Diff(ctx, from.Container)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	worth := Worth(changed, from.Specs...)
	if len(worth) == 0 {
		return nil
	}
	if err := k.save(ctx, from, worth); err != nil {
		return fmt.Errorf("%w; they were %s", err, ListOf(worth))
	}
	if err := k.expire(from.Agent); err != nil {
		k.Log.Warn().Err(err).Str("agent", from.Agent).Msg("its older files from outside volumes cannot be removed")
	}
	return nil
}

func (k *Keeper) save(ctx context.Context, from Source, worth []string) (err error) {
	temp, err := k.begin(from.Agent)
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(temp) }() // the next process removes what stays
	w, err := newWriter(temp)
	if err != nil {
		return err
	}
	c := &copier{engine: k.engine, container: from.Container, writer: w, left: Limit(from.Specs[0]), states: map[string]state{}}
	cut := c.copyAll(ctx, worth)
	if err := w.close(); err != nil {
		return err
	}
	if errors.Is(cut, engine.ErrUnknown) { // the caller may ask again, and get them all
		return cut
	}
	var kept, lost []string
	for _, p := range worth {
		switch c.states[p] {
		case keptFile:
			kept = append(kept, p)
		case wanted, tooLarge:
			lost = append(lost, p)
		}
	}
	if cut == nil && lost != nil {
		verb := "set"
		if settingsOf(from.Specs[0]).MaxSize > 0 {
			verb = "raise"
		}
		cut = fmt.Errorf("only %s are kept of a container; give them a volume, or %s `checkpoint.max_size`", units.BytesSize(float64(Limit(from.Specs[0]))), verb)
	}
	if kept == nil {
		return cut
	}
	s := from.Set
	if s.CreatedAt, s.Contents = time.Now().UTC(), w.Contents; s.ID == "" || k.exists(from.Agent, s.ID) {
		s.ID = tree.NewID(s.CreatedAt)
	}
	whose := "the old container"
	if s.Revision == (roster.Key{}) {
		whose = "the container that was given up"
	}
	s.Notes = []string{fmt.Sprintf("%s had files outside any volume, which are kept in the checkpoint %s: %s", whose, s.ID, ListOf(kept))}
	if lost != nil {
		s.Notes = append(s.Notes, fmt.Sprintf("these could not be kept, and are lost, because %v: %s", cut, ListOf(lost)))
	}
	return k.publish(from.Agent, temp, s)
}

func (k *Keeper) exists(agent, id string) bool {
	_, err := os.Lstat(filepath.Join(k.folder(agent), id))
	return tree.IsID(id) && err == nil
}

// state is how far a path has come.
type state int

const (
	unwanted state = iota
	wanted
	keptFile
	keptFolder
	tooLarge
	noFile // a socket or the like
)

// copier fetches the wanted paths with few calls. The engine gives only all that is under a path, mounts included, and
// each call costs it a process. So the copier takes what it wants from a folder's archive for as long as that pays.
type copier struct {
	engine    Engine
	container string
	*writer
	left   int64 // of the limit
	states map[string]state
	below  map[string]int // by folder: how many paths under it are still wanted
}

// copyAll returns what has cut it short, if anything has.
func (c *copier) copyAll(ctx context.Context, worth []string) (cut error) {
	var order []string
	c.below = map[string]int{}
	var want func(p string)
	want = func(p string) {
		if p != "/" && c.states[p] == unwanted {
			want(path.Dir(p))
			order = append(order, p)
			c.set(p, wanted)
		}
	}
	for _, p := range worth {
		want(p)
	}
	for _, p := range order {
		if !c.isDue(p) || c.left < entryCost {
			continue
		}
		switch err := c.copyUnder(ctx, p); {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, engine.ErrUnknown):
			return err
		case err != nil: // the others may be readable, or small enough
			cut = cmp.Or(cut, err)
		}
	}
	return cut
}

func (c *copier) isDue(p string) bool {
	return c.states[p] == wanted && (path.Dir(p) == "/" || c.states[path.Dir(p)] == keptFolder)
}

func (c *copier) set(p string, to state) {
	step := -1
	if c.states[p] = to; to == wanted {
		step = 1
	}
	for ; p != "/"; p = path.Dir(p) {
		c.below[p] += step
	}
}

func (c *copier) copyUnder(ctx context.Context, top string) error {
	stream, err := c.engine.Archive(ctx, c.container, top)
	if err != nil {
		return err
	}
	defer stream.Close() //nolint:errcheck // only read
	archive := tar.NewReader(stream)
	for patience := int64(mayPassOver); c.below[top] > 0 && patience > 0; {
		h, err := archive.Next()
		if err == io.EOF && c.states[top] == wanted { // the engine archives no socket
			c.set(top, noFile)
		}
		if err == io.EOF {
			return nil
		} else if err != nil {
			return err
		}
		h.Name = path.Join(path.Dir(top), h.Name)
		cost := min(h.Size, math.MaxInt64/4) + entryCost
		switch {
		case !Within(h.Name, top) || !c.isDue(h.Name), h.Typeflag == tar.TypeLink: // asked for by itself, a link is a file
			patience -= cost
		case !isKeptKind(h):
			c.set(h.Name, noFile)
		case cost > c.left:
			c.set(h.Name, tooLarge)
			patience -= cost
		default:
			if err := c.add(h, archive); err != nil {
				return err
			}
			c.left, patience = c.left-cost, patience+cost
			if h.Typeflag == tar.TypeDir {
				c.set(h.Name, keptFolder)
			} else {
				c.set(h.Name, keptFile)
			}
		}
	}
	return nil
}
