package gateway

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	configFile = "config.json"
	usageFile  = "usage.jsonl"

	savePause    = 250 * time.Millisecond // between two syncs
	savePauseBad = 5 * time.Second        // after a failed one
	rewriteSlack = 1 << 20
)

// entry is a line of the usage file.
type entry struct {
	Agent  string          `json:"agent"`
	Minute *minute         `json:"minute,omitempty"` // to add
	Hour   *HourUsage      `json:"hour,omitempty"`   // to add
	Memory json.RawMessage `json:"memory,omitempty"` // to replace
}

// disk saves the gateway's state to its volume in the background. No request waits for it.
type disk struct {
	g          *Gateway
	dir        string
	wake, stop chan struct{}
	stopped    chan error

	// Guarded by Gateway.mu.
	unsaved       map[*agent]*ledger // who has changed, and what they have spent since the last save
	failure       error
	stale         bool // times in the file have been moved, so it must be rewritten
	configDamaged bool
	damagedLines  int

	// Used only by the goroutine that saves.
	file            *os.File // nil if it must be rewritten
	size, rewriteAt int64
}

func (g *Gateway) openDisk(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	d := &disk{
		g: g, dir: dir, unsaved: map[*agent]*ledger{},
		wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan error, 1),
	}
	g.disk = d
	if err := errors.Join(d.loadUsage(), d.loadConfig()); err != nil {
		return err
	}
	if problem := d.problem(); problem != "" {
		g.log.Error().Msg(problem)
	}
	go func() { d.stopped <- d.saveUntilStopped() }()
	return nil
}

func (d *disk) close() error {
	close(d.stop)
	return <-d.stopped
}

func (d *disk) problem() string {
	switch {
	case d.failure != nil:
		return fmt.Sprintf("cannot save the counts, so a restart of the gateway would lose the latest: %v", d.failure)
	case d.configDamaged:
		return configFile + " cannot be used, so no agent is served until drover sends the configuration again"
	case d.damagedLines > 0:
		return fmt.Sprintf("%d damaged lines of %s were skipped, so the counts may be too low", d.damagedLines, usageFile)
	}
	return ""
}

func (d *disk) loadConfig() error {
	raw, err := os.ReadFile(filepath.Join(d.dir, configFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var c Config
	if json.Unmarshal(raw, &c) == nil {
		if transport, err := prepare(c); err == nil {
			d.g.use(c, transport)
			return nil
		}
	}
	d.configDamaged = true // keep running, so that drover can send a new configuration
	return nil
}

func (d *disk) saveConfig(c Config) error {
	return d.replace(configFile, func(w io.Writer) error { return json.NewEncoder(w).Encode(c) })
}

func (d *disk) loadUsage() error {
	f, err := os.Open(filepath.Join(d.dir, usageFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = f.Close() }() // only read
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // a line with no end is a write that a crash cut short
			return nil
		} else if err != nil {
			return err
		}
		if len(bytes.TrimSpace(line)) > 0 && d.replay(line) != nil {
			d.damagedLines++
		}
	}
}

func (d *disk) replay(line []byte) error {
	var e entry
	if err := json.Unmarshal(line, &e); err != nil {
		return err
	}
	a := d.g.agent(e.Agent)
	if e.Minute != nil {
		a.addMinute(*e.Minute)
	}
	if e.Hour != nil {
		a.addHour(*e.Hour)
	}
	if e.Memory == nil {
		return nil
	}
	var m memory
	if err := json.Unmarshal(e.Memory, &m); err != nil {
		return err
	}
	if slices.Contains(m.Calls, nil) || slices.Contains(m.Background, nil) {
		return errors.New("null in a list")
	}
	if m.WasOpen { // the gateway died during a request, so the agent is about to send it again
		m.LastReply, m.WillRetry = time.Now(), true
	}
	a.memory = m
	return nil
}

// touch notes that an agent has changed, and returns the ledger of what it has spent since the last save.
func (d *disk) touch(a *agent) *ledger {
	if d.unsaved[a] == nil {
		d.unsaved[a] = &ledger{}
		select {
		case d.wake <- struct{}{}:
		default:
		}
	}
	return d.unsaved[a]
}
