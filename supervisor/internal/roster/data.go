package roster

import "github.com/drover/drover/internal/api"

// Data is what an agent's checkpoint folder says. It is kept by name, since the folder outlives the agent.
type Data struct {
	HasCheckpoints bool   // there is such a folder
	Restoring      string // the checkpoint that an unfinished restore must end on; nothing may start the agent until it has
}

// Unproven marks data that a new container is using before it has passed its gate. Recovery normally finds the
// checkpoint through that container. This record serves when the container has been pruned, or is kept for its logs.
type Unproven struct {
	Container  string `json:"container"`
	Operation  string `json:"operation"`
	Checkpoint string `json:"checkpoint"` // the data as it was before
}

// Restored is the last restore of the agent's data. Like a Failure, it is stored for its operation to report.
type Restored struct {
	Operation string `json:"operation"`
	api.Restored
}

// Data returns what was last shown of an agent's checkpoint folder.
func (r *Roster) Data(name string) Data {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.data[name]
}

// ShowData publishes what an agent's checkpoint folder says.
func (r *Roster) ShowData(name string, d Data) {
	r.mu.Lock()
	changed := r.data[name] != d
	r.data[name] = d
	r.mu.Unlock()
	if changed {
		r.NotifyOf(name)
	}
}
