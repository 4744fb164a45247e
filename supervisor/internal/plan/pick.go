package plan

// Pick is the image that an upgrade takes for an agent with `follow` or `min_age`, in place of whatever its tag names.
type Pick struct {
	From    string `json:"from"`              // the agent's image when the pick was made; it counts for no other
	Image   string `json:"image,omitempty"`   // the reference that the spec is to have; empty to stay as it is
	Digest  string `json:"digest,omitempty"`  // what to pull, where the tag may name something too young
	TooNew  string `json:"too_new,omitempty"` // the newest reference that min_age holds back
	Problem string `json:"problem,omitempty"` // why no pick could be made
}
