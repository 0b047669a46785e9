version: "2"
run:
  tests: true
  timeout: 15m
  allow-parallel-runners: true
  build-tags: [interop, soak]
linters:
  default: standard
  enable: [errorlint, forbidigo, misspell, nolintlint, revive, unconvert, usestdlibvars, wastedassign]
  settings:
    forbidigo:
      forbid:
        - pattern: ^synctest\.Test$
          msg: use bubble.Test, which the race detector survives
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: error-strings
        - name: indent-error-flow
        - name: var-naming
          arguments: [[], [], [{skip-package-name-checks: true}]]
  exclusions:
    presets: [std-error-handling]
    rules:
      # The protocol deprecates roots, sampling and logging, but servers still use them.
      - linters: [staticcheck]
        text: SEP-2577
      # It cannot see that internal/hidden reaches these through a generic interface.
      - linters: [unused]
        text: '(field|type) hidden[A-Z]\w* is unused|Field\[T\]\)\.pointer is unused'
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/mcpvisor/mcpvisor]
