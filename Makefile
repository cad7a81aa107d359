# The front door: each target installs what it lacks, then calls CMake.

JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
PREFIX ?= /usr/local
# CMake makes folders by the umask, and an installation is for every user.
INSTALL := umask 022 && cmake --install build --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"
WERROR := $(if $(CI),ON,OFF)
CTEST := ctest --output-on-failure --no-tests=error -j $(JOBS)

.NOTPARALLEL:
.PHONY: build demo install package test test-extended test-all test-sanitize lint format bench fuzz clean configure-tests

build:
	@scripts/install-packages.sh build
	@test -f build/build.ninja || cmake --preset default -DPACELINE_WERROR=$(WERROR) --log-level=WARNING
	@cmake --build build -j $(JOBS)

demo: build
	@rm -rf build/demo
	build/bin/paceline demo --out build/demo

install: build
	$(INSTALL)
	$(if $(filter yes,$(LINKS)),$(INSTALL) --component links)

package: build
	@scripts/install-packages.sh package
	umask 022 && cpack --config build/CPackConfig.cmake

configure-tests:
	@scripts/install-packages.sh build test
	@cmake --preset default -DPACELINE_TESTS=ON -DPACELINE_WERROR=$(WERROR) --log-level=WARNING

test: configure-tests
	@cmake --build build -j $(JOBS) --target all unit_tests program_tests
	$(CTEST) --test-dir build -L 'unit|program'

test-extended: configure-tests
	@scripts/install-packages.sh package
	@scripts/install-testbeds.sh
	@scripts/install-conda.sh
	@scripts/install-debian13.sh
	@cmake --build build -j $(JOBS) --target all extended_tests
	$(CTEST) --test-dir build -L extended

test-all: test test-extended

test-sanitize:
	@scripts/install-packages.sh build test
	@cmake --preset sanitize -DPACELINE_WERROR=$(WERROR) --log-level=WARNING
	@cmake --build build/sanitize -j $(JOBS) --target unit_tests
	$(CTEST) --test-dir build/sanitize -L unit

lint:
	@scripts/install-packages.sh build test lint
	@cmake --preset lint --log-level=WARNING
	@JOBS=$(JOBS) scripts/lint.sh $(ONLY)

format:
	@scripts/install-packages.sh lint
	@scripts/lint.sh --fix $(ONLY)

bench: configure-tests
	@scripts/install-packages.sh bench
	@cmake --build build -j $(JOBS) --target all benchmarks
	@status=0; for program in build/bench-bin/*$(ONLY)*; do echo "== $${program##*/}"; $$program || status=1; done; exit $$status

fuzz:
	@scripts/install-packages.sh build test fuzz
	@cmake --preset fuzz --log-level=WARNING
	@cmake --build build/fuzz -j $(JOBS) --target fuzzers
	@scripts/fuzz.sh $(FUZZ_SECONDS) build/fuzz/fuzz-bin/*$(ONLY)*

clean:
	rm -rf build
