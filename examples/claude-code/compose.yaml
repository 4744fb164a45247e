name: claude

services:
  coder:
    build: .
    init: true
    restart: unless-stopped
    volumes:
      - work:/work
      - login:/home/node/.claude # with CLAUDE_CONFIG_DIR, this keeps the login when the container is replaced
    x-drover:
      # dontAsk refuses whatever would need approval and is not allowed in settings.json.
      prompt: [claude, -p, --continue, --permission-mode, dontAsk]
      drain_timeout: 1h
      checkpoint:
        exclude: [/home/node/.claude/.credentials.json] # its refresh token works once, so an older copy would sign it out
      rollover:
        handover: /work/HANDOVER.md
        # Without --continue, so that the handover begins a new conversation.
        prompt: [claude, -p, --permission-mode, dontAsk]

volumes:
  work:
  login:
