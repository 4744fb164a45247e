package verdict

// Excuse is why a failed gate says nothing against the release. Its value is stored.
type Excuse string

// The excuses.
const (
	OldFailsToo Excuse = "old_fails_too"
	Outage      Excuse = "outage"
	OverBudget  Excuse = "over_budget"
	NoTest      Excuse = "no_test"
	OnDemand    Excuse = "on_demand" // the old container does not open the port by itself either, so the change begins again
)

var excuses = map[Excuse]string{
	OldFailsToo: "the previous release fails the same test",
	Outage:      "its model's provider was out of service",
	OverBudget:  "its model calls were refused for its budget",
	NoTest:      "the test could not be made",
	OnDemand:    "that port opens on demand",
}

// Sentence returns the sentence that follows the report of the failure, or "".
func (e Excuse) Sentence() string {
	if e == "" {
		return ""
	}
	return "The release is not blamed, because " + excuses[e] + "; the next upgrade tries it again."
}

// SameTest reports whether two containers have failed in the same way.
func (v Verdict) SameTest(other Verdict) bool {
	switch {
	case v.Kind != other.Kind:
		return false
	case v.Kind == Printed, v.Kind == BadAnswer:
		return v.Detail == other.Detail
	}
	return v.Code == nil || other.Code == nil || *v.Code == *other.Code
}
