version: "2"

# No exclusion presets, so errcheck covers every call, in tests too.
linters:
  default: standard
  enable:
    - depguard
  settings:
    # The import rules of docs/architecture.md.
    depguard:
      rules:
        docker:
          files: ["!$test", "!**/internal/engine/**", "!**/internal/test/**"]
          deny:
            - { pkg: github.com/docker/docker/client, desc: only internal/engine talks to Docker }
        bbolt:
          files: ["!$test", "!**/store/*.go", "!**/internal/test/**"]
          deny:
            - { pkg: go.etcd.io/bbolt, desc: only store opens the database }
        echo:
          files: ["!$test", "!**/web/*.go", "!**/internal/test/bench/*.go"]
          deny:
            - { pkg: github.com/labstack/echo, desc: only web serves HTTP }
        test-helpers:
          files: ["!$test", "!**/internal/test/**", "!**/supervisor/internal/sim/**"]
          deny:
            - { pkg: github.com/drover/drover/internal/test, desc: the binary holds no test helper }
            - { pkg: github.com/drover/drover/supervisor/internal/sim, desc: the binary holds no test helper }
        shared:
          files: ["**/internal/api/**", "**/internal/spec/**", "**/internal/tasks/**", "**/internal/worker/**", "**/internal/gateway/**", "!$test"]
          deny:
            - { pkg: github.com/drover/drover/supervisor, desc: "what every side shares, or runs in a container, knows no server" }
            - { pkg: github.com/drover/drover/web, desc: "what every side shares, or runs in a container, knows no server" }
            - { pkg: github.com/drover/drover/store, desc: "what every side shares, or runs in a container, knows no server" }
            - { pkg: github.com/drover/drover/internal/server, desc: "what every side shares, or runs in a container, knows no server" }
            - { pkg: github.com/drover/drover/internal/engine, desc: "what every side shares, or runs in a container, knows no engine" }
            - { pkg: github.com/drover/drover/internal/cli, desc: only main imports the commands }
        supervisor:
          files: ["**/supervisor/**", "**/locks/**", "**/audit/**", "**/store/**", "!$test"]
          deny:
            - { pkg: github.com/drover/drover/web, desc: imports run from web to the supervisor }
            - { pkg: github.com/drover/drover/internal/cli, desc: the commands are clients }
        plan:
          files: ["**/supervisor/internal/plan/**", "**/supervisor/internal/group/**", "!$test"]
          deny:
            - { pkg: context, desc: plan does no I/O }
            - { pkg: os, desc: plan does no I/O }
            - { pkg: github.com/drover/drover/store, desc: plan does no I/O }

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
