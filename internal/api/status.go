package api

import "time"

// Status is the state of drover itself.
type Status struct {
	Version     string       `json:"version"`
	Instance    string       `json:"instance"`
	Time        time.Time    `json:"time"`
	Halted      bool         `json:"halted"`
	Engine      EngineStatus `json:"engine"`
	Store       Health       `json:"store"`
	LastRun     *Operation   `json:"last_run"` // the newest fleet run that had something to do, without its rows
	NextUpgrade *time.Time   `json:"next_upgrade"`
	AutoUpgrade int          `json:"auto_upgrade"`           // how many agents a scheduled upgrade covers
	UpgradePull *Pull        `json:"upgrade_pull,omitempty"` // what a scheduled upgrade is waiting for, before its run begins
	Notify      []Receiver   `json:"notify"`
	Backup      BackupStatus `json:"backup"`
}

// BackupStatus is the state of the backups with data.
type BackupStatus struct {
	LastWhole *time.Time `json:"last_whole"`        // when the last one that is known to have arrived whole was taken
	Next      *time.Time `json:"next"`              // on the schedule
	Error     string     `json:"error,omitempty"`   // why the last scheduled one failed
	Restore   []string   `json:"restore,omitempty"` // in words, what a restore has yet to fill, or has left as it was
}

// BackupReceipt is a client's word that it has stored a backup whole.
type BackupReceipt struct {
	TakenAt time.Time `json:"taken_at"` // as its contents.json says
}

// Pull is the fetching of an image that is under way.
type Pull struct {
	Image string    `json:"image"`
	Since time.Time `json:"since"`
}

// Health says whether a part works and, if not, why and since when.
type Health struct {
	OK    bool       `json:"ok"`
	Error string     `json:"error,omitempty"`
	Since *time.Time `json:"since,omitempty"`
}

// EngineStatus is the state of the connection to Docker.
type EngineStatus struct {
	Health
	Endpoint   string `json:"endpoint"`
	Version    string `json:"version,omitempty"`
	APIVersion string `json:"api_version,omitempty"`
}

// Receiver is the state of one notification URL. The URL holds a secret, so Name is its place and scheme.
type Receiver struct {
	Name string `json:"name"`
	Health
}
