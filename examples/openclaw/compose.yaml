name: openclaw

services:
  claw:
    image: ghcr.io/openclaw/openclaw:latest
    command: [openclaw, gateway, --bind, lan, --port, "18789"]
    init: true
    restart: unless-stopped
    stop_grace_period: 330s # it may take 315 s to stop
    ports: ["127.0.0.1:18789:18789"]
    environment:
      OPENCLAW_GATEWAY_TOKEN: ${OPENCLAW_GATEWAY_TOKEN:?choose a token, and put it in .env}
      OPENCLAW_SUPERVISOR_MODE: external # so that it does not update itself
    volumes:
      - ./state:/home/node/.openclaw
      - ./config:/home/node/.config/openclaw
    x-drover:
      busy_every: 25s # it allows three tries to suspend in a minute
      drain_timeout: 30m
      drain:
        - sh
        - -c
        - openclaw gateway suspend --request-id drover --json > /tmp/suspend.new && mv /tmp/suspend.new /tmp/suspend.json
      undrain:
        - sh
        - -c
        - |
          test -e /tmp/suspend.json || exit 0
          openclaw gateway resume "$$(node -p 'require("/tmp/suspend.json").suspensionId')" && rm /tmp/suspend.json
      prompt:
        - sh
        - -c
        - |
          file=$$(mktemp) && trap 'rm -f "$$file"' EXIT && cat > "$$file" || exit
          openclaw agent --agent main --message-file "$$file"
