package gateway

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// record is what is to be written of one agent.
type record struct {
	agent  string
	spent  ledger
	memory json.RawMessage
}

func (d *disk) saveUntilStopped() (err error) {
	for stopping := false; !stopping; {
		if err == nil {
			select {
			case <-d.wake:
			case <-d.stop:
			}
		}
		select {
		case <-d.stop:
			stopping = true
		default:
		}
		err = d.save()
		d.report(err)
		pause := savePause
		if err != nil {
			pause = savePauseBad
		}
		select {
		case <-time.After(pause):
		case <-d.stop:
		}
	}
	return errors.Join(err, d.closeFile())
}

func (d *disk) report(err error) {
	d.g.mu.Lock()
	defer d.g.mu.Unlock()
	if (err == nil) != (d.failure == nil) {
		d.g.log.Err(err).Bool("saved", err == nil).Msg("saving the counts")
		d.g.changed.Notify()
	}
	d.failure = err
}

// save appends what has changed. After a start or a failure the file may end in half a line, so it is rewritten.
func (d *disk) save() error {
	records, whole, err := d.take()
	write := func(w io.Writer) error { return d.write(w, records) }
	switch {
	case err != nil:
	case whole:
		err = d.rewrite(write)
	case len(records) > 0:
		err = writeSynced(d.file, write)
	}
	if err != nil {
		return errors.Join(err, d.closeFile())
	}
	return nil
}

// take returns what has changed since it was last called or, if the file is to be rewritten, everything.
func (d *disk) take() (records []record, whole bool, _ error) {
	d.g.mu.Lock()
	defer d.g.mu.Unlock()
	defer clear(d.unsaved)
	for _, a := range d.g.agents {
		a.forget(d.g.now(a))
	}
	whole, d.stale = d.stale || d.file == nil || d.size > d.rewriteAt, false
	for name, a := range d.g.agents {
		spent := d.unsaved[a]
		if !a.configured && len(a.hours)+len(a.open) == 0 {
			delete(d.g.agents, name)
			continue
		} else if whole {
			spent = &ledger{slices.Clone(a.minutes), slices.Clone(a.hours)}
		} else if spent == nil {
			continue
		}
		a.WasOpen = !a.openSince().IsZero()
		memory, err := json.Marshal(a.memory)
		if err != nil {
			return nil, whole, err
		}
		records = append(records, record{name, *spent, memory})
	}
	return records, whole, nil
}

func (d *disk) write(w io.Writer, records []record) (err error) {
	put := func(e entry) {
		var line []byte
		if err == nil {
			line, err = json.Marshal(e)
		}
		if err == nil {
			_, err = w.Write(append(line, '\n'))
			d.size += int64(len(line) + 1)
		}
	}
	for _, r := range records {
		for _, m := range r.spent.minutes {
			put(entry{Agent: r.agent, Minute: &m})
		}
		for _, h := range r.spent.hours {
			put(entry{Agent: r.agent, Hour: &h})
		}
		put(entry{Agent: r.agent, Memory: r.memory})
	}
	return err
}

func (d *disk) rewrite(write func(io.Writer) error) (err error) {
	d.size = 0
	if err := errors.Join(d.closeFile(), d.replace(usageFile, write)); err != nil {
		return err
	}
	d.rewriteAt = 2*d.size + rewriteSlack
	d.file, err = os.OpenFile(filepath.Join(d.dir, usageFile), os.O_WRONLY|os.O_APPEND, 0)
	return err
}

func (d *disk) closeFile() error {
	f := d.file
	if d.file = nil; f == nil {
		return nil
	}
	return f.Close()
}

// replace writes a file so that a crash leaves the old one or the new one.
func (d *disk) replace(name string, write func(io.Writer) error) error {
	path := filepath.Join(d.dir, name)
	f, err := os.OpenFile(path+".new", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = errors.Join(writeSynced(f, write), f.Close()); err == nil {
		err = os.Rename(f.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(f.Name()))
	}
	dir, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func writeSynced(f *os.File, write func(io.Writer) error) error {
	w := bufio.NewWriter(f)
	if err := write(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Sync()
}
