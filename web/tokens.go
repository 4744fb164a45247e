package web

import "github.com/drover/drover/internal/api"

func (s *Server) listTokens(*request) (api.List[api.Token], error) {
	return list(s.cfg.Auth.Tokens()), nil
}

func (s *Server) createToken(r *request, req api.TokenRequest) (api.Token, error) {
	return s.cfg.Auth.Create(r.caller, req)
}

func (s *Server) revokeToken(r *request, _ none) error {
	return s.cfg.Auth.Revoke(r.caller, r.param("name"))
}
