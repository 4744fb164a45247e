package supervisor

// MintToken returns the token of an agent's container that this operation made.
func (a *Agents) MintToken(agent, operation string) string { return a.tokens.mint(agent, operation) }
