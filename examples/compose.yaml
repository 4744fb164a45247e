# drover in a container, and one agent for it to supervise. docs/install.md has the steps:
#
#   docker compose up -d --wait drover    Compose runs drover
#   drover apply                          drover runs the agent, and leaves its own container alone
name: fleet

services:
  drover:
    image: drover
    pull_policy: never # or Compose would ask Docker Hub for this name before it builds
    build:
      context: ..
      args: [COMMIT]
    restart: unless-stopped
    # If drover is replacing an agent's container when it is told to stop, it first brings that agent up.
    stop_grace_period: 5m
    ports:
      - 127.0.0.1:7420:7420
    volumes:
      - /var/run/docker.sock:/var/run/docker.sock
      - drover:/var/lib/drover
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]

  worker:
    image: busybox
    init: true
    restart: unless-stopped
    # drover does not restart an agent while its `drover work` runs.
    command: [sh, -c, "while :; do /run/drover/drover work -- sh -c 'echo working; sleep 5'; sleep 5; done"]
    x-drover:
      api: true

volumes:
  drover:
