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

generate:
	go generate ./...
