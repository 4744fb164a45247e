package roster

// Note is what held for a container before drover stopped it. Whatever follows it must do as well.
type Note struct {
	Operation string `json:"operation"`
	Container string `json:"container"`
	Revision  Key    `json:"revision"` // the one for which it held

	Service  bool `json:"service,omitempty"`  // it ran, and was not known to be a job
	Restless bool `json:"restless,omitempty"` // it kept exiting, or was failing

	Exposed  []int      `json:"exposed,omitempty"` // the TCP ports that it published or exposed
	Open     []OpenPort `json:"open,omitempty"`    // those that it listened on
	ReadyURL string     `json:"ready_url,omitempty"`
	Quiet    []string   `json:"quiet,omitempty"`  // the known failure lines that it started without
	Unseen   bool       `json:"unseen,omitempty"` // no worker could look at its ports
}

// OpenPort is a port that a container listened on.
type OpenPort struct {
	Number  int  `json:"number"`
	Outside bool `json:"outside,omitempty"` // not only on loopback
	Answers bool `json:"answers,omitempty"` // GET / with a status below 500
}

// Tested is how a container came through its gate.
type Tested struct {
	Container string `json:"container"`
	How       string `json:"how"` // completes "it …"
}
