GOLANGCI_LINT ?= golangci-lint
MODULES := . $(patsubst %/go.mod,%,$(wildcard integration/*/go.mod))

.PHONY: build test lint generate

build:
	go build -o bin/ ./cmd/stagebell

test:
	go test ./...

lint:
	set -e; for module in $(MODULES); do \
		(cd $$module && go vet ./... && $(GOLANGCI_LINT) run --allow-parallel-runners --config "$(CURDIR)/.golangci.yml" ./...); \
	done

# Go fuzzes one target at a time.
FUZZTIME ?= 20s
.PHONY: fuzz
fuzz:
	set -e; grep -ro --include='*_test.go' '^func Fuzz[A-Za-z0-9]*' . | while IFS=': ' read -r file _ name; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 10x; \
	done

# Simulated schedules, a thousand to a process on JOBS cores, and then runs on real processes through real faults.
SCHEDULES ?= 2000
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
.PHONY: soak planted
soak:
	go test -c -o bin/sim.test ./integration/sim
	seq -f %.0f 10000 1000 $$(($(SCHEDULES) + 9999)) | xargs -n 1 -P $(JOBS) bin/sim.test -schedules 1000 -from
	go test ./integration/faults -count 1 -timeout 1h -v -run '^TestSoak$$' -runs 100000 -faults 200

# Shows that the simulator and the conformance suite catch eight bugs, which it plants in turn.
planted:
	go test ./integration/planted -count 1 -timeout 0 -v -planted

# Each benchmark is one pass that reports its own figures. BENCH picks some; BENCHFLAGS may hold -parked and -load.
BENCH ?= .
.PHONY: bench
bench:
	go test ./integration/bench -timeout 0 -run '^$$' -bench '$(BENCH)' -benchtime 1x $(BENCHFLAGS)
	go test ./internal/engine/reducer -run '^$$' -bench '$(BENCH)' -benchmem

VERSION ?= $(shell git describe --tags --always --dirty)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64
DIST ?= dist
.PHONY: dist
dist:
	set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*} arch=$${platform#*/}; name=stagebell-$(VERSION)-$$os-$$arch; \
		rm -rf "$(DIST)/$$name"*; mkdir -p "$(DIST)/$$name"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -ldflags '-s -w -X main.release=$(VERSION)' -o "$(DIST)/$$name/" ./cmd/stagebell; \
		git ls-files README.md CHANGELOG.md docs examples sdk 'schemas/*.json' | tar -cf - -T - | tar -xf - -C "$(DIST)/$$name"; \
		if [ $$os = windows ]; then (cd "$(DIST)" && zip -qr $$name.zip $$name); else tar -czf "$(DIST)/$$name.tar.gz" -C "$(DIST)" $$name; fi; \
		rm -r "$(DIST)/$$name"; \
	done
	cd "$(DIST)" && shasum -a 256 stagebell-$(VERSION)-* > SHA256SUMS

# Tries the last commit as an archive, through go install, and as a dependency. It compiles everything anew.
.PHONY: install-test
install-test:
	go mod download
	go test ./integration/install -count 1 -timeout 1h -v -install

# The independent servers and clients, from npm, that some tests need.
.PHONY: peertools
peertools:
	internal/testkit/peertools/install

generate:
	go generate ./...

# mypy takes a group at a time, since several examples have a model.py.
.PHONY: lint-python
lint-python:
	ruff check --no-cache .
	ruff format --no-cache --check .
	mypy --strict sdk/python/src sdk/python/tests integration/bench/testdata/clients.py internal/testkit/peertools/tiny_model.py
	set -e; for dir in $(sort $(dir $(wildcard examples/*/*.py))); do MYPYPATH=sdk/python/src:examples/standin mypy --strict $$dir; done
