.DEFAULT_GOAL := help
.DELETE_ON_ERROR:
.PHONY: help build demo test test-windows lint fuzz interop conformance soak bench dist install-check clean

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
# A count, because go test can mistake the end of a duration for a failure.
FUZZTIME ?= 20000x
SOAKFLAGS ?=
LINT_VERSION := 2.12.2
LINT_DIR := .cache/golangci-lint-$(LINT_VERSION)

# Empty where the race detector cannot be built, as without a C compiler.
RACE ?= $(shell go build -race runtime/race 2>/dev/null && echo -race)

# $(call folders,TESTS) lists the folders with a file that passes find's TESTS.
folders = $(sort $(dir $(shell find . \( -name '.?*' -o -name testdata -o -name node_modules \) -prune -o $(1) -print)))
MODULES = $(call folders,-name go.mod)
INTEROP = $(call folders,-name '*_test.go' -exec grep -q '^//go:build.*interop' {} \;)
FUZZED = $(call folders,-name '*_test.go' -exec grep -q '^func Fuzz' {} \;)

export MCPVISOR_NPM_DIR := $(CURDIR)/.cache/npm
NPM_SERVERS := .cache/npm/installed
export MCPVISOR_PYTHON_DIR := $(CURDIR)/.cache/python
PYTHON_SDK_VERSION := 1.28.1

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' Makefile

build: ## Build the CLI into bin/
	go build -o bin/ ./cmd/mcpvisor

demo: ## Start servers, call them, answer a question, kill one and go on
	@go run ./examples/demo

test: ## Test every module, with the race detector where it is available
	@status=0; race='$(RACE)'; for module in $(filter-out ./internal/testing/bench/,$(MODULES)); do \
		echo "go -C $$module test $$race ./..."; \
		go -C $$module test $$race -count=1 ./... || status=1; \
	done; exit $$status

WINDOWSFLAGS ?= -timeout 20m ./...
test-windows: ## Test the Windows build under Wine (needs root, debootstrap, micromamba and Node)
	@.ci/windows.sh $(WINDOWSFLAGS)

# An example with a module of its own has the same files on every system, and its
# model SDK takes minutes to compile, so one system is enough for it.
lint: $(LINT_DIR)/bin/golangci-lint ## Build, vet and lint every module, and the product for Linux, macOS and Windows
	@status=0; for module in $(MODULES); do \
		case $$module in ./examples/*) systems=linux ;; *) systems='linux darwin windows' ;; esac; \
		for os in $$systems; do ( \
			echo "lint $$module for $$os"; \
			export GOOS=$$os CGO_ENABLED=0; \
			cd $$module && \
			go build -o /dev/null ./... && \
			go vet -tags interop,soak ./... && \
			"$(CURDIR)/$<" run --config "$(CURDIR)/.golangci.yml" ./... \
		) || status=1; done; \
	done; exit $$status

fuzz: ## Run each fuzz target briefly; FUZZTIME=10m is longer
	@.ci/fuzz.sh $(FUZZTIME) $(FUZZED)

# Debian keeps nginx and PostgreSQL's server off a user's PATH.
POSTGRES_BIN = $(lastword $(dir $(wildcard /usr/lib/postgresql/*/bin/postgres)))
interop: $(NPM_SERVERS) .cache/python/installed ## Test against real servers (needs Node, Python, nginx, PostgreSQL and Chromium)
	PATH="$$PATH:/usr/sbin$(addprefix :,$(POSTGRES_BIN))" go test $(RACE) -count=1 -p 1 -tags interop $(INTEROP)

conformance: ## Run the official conformance suite on the client and the gateway
	internal/testing/conformance/run.sh
	internal/testing/conformance/server/run.sh

soak: ## Kill, freeze and reload servers under load; SOAKFLAGS=-short is brief
	go test -count=1 -timeout 60m -v -tags soak ./internal/testing/soak $(SOAKFLAGS)

bench: $(NPM_SERVERS) .cache/bench/installed ## Measure mcpvisor beside other clients (needs Node)
	cd internal/testing/bench && go run . && go test -count=1

dist: ## Pack the CLI for Linux, macOS and Windows into dist/
	@.ci/dist.sh $(VERSION)

install-check: dist ## Try the README's snippet, the examples and an archive as a new user would (needs Node)
	@.ci/install-check.sh $(VERSION)

clean: ## Remove what was built or downloaded
	rm -rf .cache bin dist

$(NPM_SERVERS): internal/testing/interop/npm/package.json
.cache/bench/installed: internal/testing/bench/npm/package.json
$(NPM_SERVERS) .cache/bench/installed:
	mkdir -p $(@D)
	cp $^ $(@D)/
	cd $(@D) && npm install --no-package-lock --ignore-scripts --no-audit --no-fund --loglevel error
	touch $@

.cache/python/installed:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(MCPVISOR_PYTHON_DIR)" --override-channels --channel conda-forge python=3.12 mcp=$(PYTHON_SDK_VERSION); \
	else \
		python3 -m venv $(@D) && $(@D)/bin/pip install --quiet mcp==$(PYTHON_SDK_VERSION); \
	fi
	touch $@

$(LINT_DIR)/bin/golangci-lint:
	if command -v micromamba >/dev/null; then \
		micromamba create --yes --quiet --prefix "$(CURDIR)/$(LINT_DIR)" --override-channels --channel conda-forge golangci-lint=$(LINT_VERSION); \
	else \
		GOBIN="$(CURDIR)/$(LINT_DIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); \
	fi
