name: hermes

services:
  hermes:
    image: nousresearch/hermes-agent:stable
    command: [gateway, run, --no-supervise] # or the image restarts a crashed gateway where drover cannot see it
    restart: unless-stopped
    volumes:
      - data:/opt/data
    x-drover:
      min_uptime: 30s
      busy_every: 5s
      drain_timeout: 30m
      # Idle only if the file says that no turn runs. gateway_busy will not do: it is false during a drain.
      busy: [sh, -c, '! grep -Eq "\"active_agents\": *0" /opt/data/gateway_state.json']
      drain:
        - sh
        - -c
        - |
          printf '{"action": "drain", "requested_at": "%s"}' "$$(date -u +%FT%T+00:00)" > /opt/data/.drain_request.json &&
          sleep 2 # the gateway looks for the file once a second
      undrain: [rm, -f, /opt/data/.drain_request.json]
      prompt: [hermes, chat, --query-file, "-", --oneshot, --quiet]

volumes:
  data:
