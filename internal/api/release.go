package api

import "time"

// Releases lists the images in an agent's registry that are newer than the one that it runs.
type Releases struct {
	Agent     string    `json:"agent"`
	Image     string    `json:"image"`
	FileImage string    `json:"file_image,omitempty"` // the image in its Compose file, if it has since moved on to a newer release
	Version   string    `json:"version"`              // that it runs
	Follow    string    `json:"follow,omitempty"`     // patch, minor or major
	Source    string    `json:"source,omitempty"`     // the image's own link to its source, if that is http or https
	CheckedAt time.Time `json:"checked_at"`

	Moved *Release `json:"moved"` // its own tag, if that now names another image
	Patch *Release `json:"patch"`
	Minor *Release `json:"minor"`
	Major *Release `json:"major"`
	Next  string   `json:"next,omitempty"` // the tag that `upgrade --pull` would take now

	Uncompared string   `json:"uncompared,omitempty"` // why it may be out of date although no release is listed
	Notes      []string `json:"notes,omitempty"`      // what it does not take, such as a pre-release, and why

	Skipped string `json:"skipped,omitempty"` // why no registry was asked
	Error   string `json:"error,omitempty"`   // why the registry gave no answer
}

// Release is a tag in a registry.
type Release struct {
	Tag       string     `json:"tag"`
	Since     time.Time  `json:"since"`                // when drover first saw its present digest
	WaitUntil *time.Time `json:"wait_until,omitempty"` // while min_age holds it back
	Rejected  bool       `json:"rejected,omitempty"`
}

// ReleaseQuery is the query of GET /releases.
type ReleaseQuery struct {
	Refresh bool // ask the registries again, even if their last answers are recent
}

// ActionRelease is the audit entry with which the schedule tells of a release that it may not take itself.
// Its outcome is available, and details.from and details.to are the tags.
const ActionRelease = "release"

// NewRelease is the reason of a change that follows a release.
const NewRelease Reason = "release"
