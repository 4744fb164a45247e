version: "2"

# No exclusion presets, so errcheck covers every call, in tests too.
linters:
  default: standard

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
