version: "2"

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, gocritic, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: the reducer has no clock
    # Imports point down the layers and never back. Each rule also bars whatever would bring a
    # forbidden package in, so that the rules hold for what is linked, not only for what is imported.
    depguard:
      rules:
        codec:
          files: ["**/internal/codec/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/go-json-experiment/json, github.com/vmihailenco/msgpack/v5]
        schemas:
          files: ["**/schemas/*.go", "**/internal/naming/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/vmihailenco/msgpack/v5
            - github.com/stagebell/stagebell/internal/codec
            - github.com/stagebell/stagebell/internal/naming
        forms:
          files: ["**/internal/{fieldtype,moment,protocol,refs,spec,stored}/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/vmihailenco/msgpack/v5
            - github.com/stagebell/stagebell/internal/codec
            - github.com/stagebell/stagebell/internal/naming
            - github.com/stagebell/stagebell/schemas
        subjects:
          files: ["**/subjects/*.go", "**/internal/topology/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/stagebell/stagebell/internal/naming, github.com/stagebell/stagebell/schemas, github.com/stagebell/stagebell/subjects]
        expr:
          files: ["**/internal/expr/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/stagebell/stagebell/internal/codec
            - github.com/stagebell/stagebell/internal/moment
            - github.com/stagebell/stagebell/internal/refs
            - github.com/stagebell/stagebell/internal/spec
            - github.com/stagebell/stagebell/schemas
          deny:
            - { pkg: github.com/stagebell/stagebell/, desc: "expr stands only on spec, refs and moment" }
            - { pkg: github.com/nats-io/, desc: the reducer imports expr }
        machine:
          files: ["**/machine/**", "**/internal/{compiled,decode}/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/stagebell/stagebell/schemas
            - github.com/stagebell/stagebell/internal/codec
            - github.com/stagebell/stagebell/internal/naming
            - github.com/stagebell/stagebell/internal/spec
            - github.com/stagebell/stagebell/internal/compiled
            - github.com/stagebell/stagebell/internal/decode
            - github.com/stagebell/stagebell/internal/userschema
            - github.com/stagebell/stagebell/internal/fieldtype
            - github.com/stagebell/stagebell/internal/expr
            - github.com/stagebell/stagebell/machine
            - github.com/stagebell/stagebell/internal/topology
            - github.com/stagebell/stagebell/subjects
          deny:
            - { pkg: github.com/stagebell/stagebell/, desc: "machine stands only on decode, expr, spec and what is below them" }
            - { pkg: github.com/nats-io/, desc: the reducer imports compiled }
        reducer:
          files: ["**/internal/engine/reducer/*.go", "!$test"]
          list-mode: strict
          allow:
            - cmp
            - crypto/sha256
            - encoding
            - errors
            - fmt
            - iter
            - maps
            - slices
            - strconv
            - strings
            - time
            - unicode
            - github.com/stagebell/stagebell/internal/codec
            - github.com/stagebell/stagebell/internal/naming
            - github.com/stagebell/stagebell/internal/protocol
            - github.com/stagebell/stagebell/internal/refs
            - github.com/stagebell/stagebell/internal/secret
            - github.com/stagebell/stagebell/internal/spec
            - github.com/stagebell/stagebell/internal/stored
            - github.com/stagebell/stagebell/schemas
            - github.com/stagebell/stagebell/internal/expr
            - github.com/stagebell/stagebell/internal/compiled
            - github.com/stagebell/stagebell/internal/fieldtype
        light:
          files:
            - "**/client/*.go"
            - "**/stageworker/*.go"
            - "**/stageworker/command/*.go"
            - "**/internal/{apicall,upload}/*.go"
            - "**/internal/shown/*.go"
            - "**/internal/observe/*.go"
            - "!$test"
          list-mode: lax
          allow:
            - github.com/stagebell/stagebell/schemas
            - github.com/stagebell/stagebell/subjects
            - github.com/stagebell/stagebell/stageworker$
            - github.com/stagebell/stagebell/stageworker/internal/
            - github.com/stagebell/stagebell/internal/codec
            - github.com/stagebell/stagebell/internal/naming
            - github.com/stagebell/stagebell/internal/protocol
            - github.com/stagebell/stagebell/internal/refs
            - github.com/stagebell/stagebell/internal/stored
            - github.com/stagebell/stagebell/internal/fieldtype
            - github.com/stagebell/stagebell/internal/spec
            - github.com/stagebell/stagebell/internal/topology
            - github.com/stagebell/stagebell/internal/upload
            - github.com/stagebell/stagebell/internal/apicall
            - github.com/stagebell/stagebell/internal/cache
            - github.com/stagebell/stagebell/internal/observe
            - github.com/stagebell/stagebell/internal/bus
            - github.com/stagebell/stagebell/internal/task
            - github.com/stagebell/stagebell/internal/host
            - github.com/stagebell/stagebell/internal/secret
            - github.com/stagebell/stagebell/internal/setting
            - github.com/stagebell/stagebell/internal/shown
            - github.com/stagebell/stagebell/internal/streamed
          deny:
            - { pkg: github.com/stagebell/stagebell/, desc: "a worker or client links no server or CEL" }
            - { pkg: github.com/nats-io/nats-server, desc: a worker or client links no server }
            - { pkg: github.com/google/cel-go, desc: a worker or client links no CEL }
            - { pkg: go.opentelemetry.io/, desc: a worker or client links no telemetry SDK }
            - { pkg: github.com/prometheus/, desc: a worker or client links no telemetry SDK }
        services:
          files: ["**/coordinator/**", "**/stageworker/**", "!$test"]
          list-mode: lax
          deny:
            - { pkg: github.com/stagebell/stagebell/mesh, desc: imports point down }
            - { pkg: github.com/stagebell/stagebell/workflow, desc: imports point down }
            - { pkg: github.com/stagebell/stagebell/gateway, desc: imports point down }
            - { pkg: github.com/stagebell/stagebell/cmd, desc: imports point down }
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: internal/engine/reducer/
      - linters: [unparam] # it does not see that an interface asks for the result
        text: \.apply - result 0
      - linters: [forbidigo]
        path: _test\.go

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/stagebell/stagebell]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
