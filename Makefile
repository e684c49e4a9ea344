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
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 2s; \
	done

# A million simulated schedules, and then runs on real processes through real faults.
.PHONY: soak
soak:
	go test ./integration/sim -count 1 -timeout 0 -schedules 1000000
	go test ./integration/faults -count 1 -timeout 1h -v -run '^TestSoak$$' -runs 100000 -faults 200

generate:
	go generate ./...
