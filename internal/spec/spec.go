// Package spec is an agent's spec: its validation, its defaults and its hash.
package spec

// Spec is one container of a Compose service, with all that is needed to make it.
type Spec struct {
	Name    string `json:"name"`
	Project string `json:"project"`
	Service string `json:"service"`
	Image   string `json:"image"`
}
