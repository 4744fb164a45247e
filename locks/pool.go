package locks

import (
	"github.com/drover/drover/internal/api"
	"github.com/drover/drover/internal/server/share"
)

// pool counts the use of something that is limited. An empty agent name stands for a user's token.
type pool struct {
	size    int
	what    string // in errors
	advice  string
	used    int
	byAgent map[string]int
}

func newPool(size int, what, advice string) pool {
	return pool{size: size, what: what, advice: advice, byAgent: map[string]int{}}
}

// checkRoom fails with api.TooMany unless the agent may take one more.
func (p *pool) checkRoom(agent string) error {
	switch own := p.byAgent[agent]; {
	case p.used >= p.size:
		return api.Errorf(api.TooMany, "the limit of %s is reached; %s", p.what, p.advice)
	case agent != "" && !share.Allows(p.size, p.used+1, own+1):
		return api.Errorf(api.TooMany, "%s has %d of the %s, and %d are in use; one agent gets at most half, and none of the last tenth; %s",
			agent, own, p.what, p.used, p.advice)
	}
	return nil
}

func (p *pool) add(agent string, n int) {
	p.used += n
	p.byAgent[agent] += n
	if p.byAgent[agent] == 0 {
		delete(p.byAgent, agent)
	}
}
