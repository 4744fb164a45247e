package web

func (s *Server) replyRoutes() []route {
	return []route{
		{get + "/operations/:id/reply", viewerOrAgent, "", "Follow a message's reply as it is written", streams(mediaBinary, s.followReply).query("offset")},
	}
}

func (s *Server) followReply(r *request, out *stream) error {
	offset := r.query.number("offset", 0)
	if r.query.err != nil {
		return r.query.err
	}
	copyTo, err := s.cfg.Supervisor.Messages.Reply(r.caller, r.param("id"), offset)
	if err != nil {
		return err
	}
	if err := out.goLive(); err != nil {
		return err
	}
	return copyTo(r.ctx, out)
}
