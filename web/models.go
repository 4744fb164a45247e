package web

func (s *Server) modelRoutes() []route { return nil }
