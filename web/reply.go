package web

func (s *Server) replyRoutes() []route { return nil }
