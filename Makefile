# The front door: each target installs what it lacks, then calls CMake.

JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
PREFIX ?= /usr/local
# Where the dependencies came through micromamba, this file says where they are.
IN_ENVIRONMENT := { test ! -f build/conda.sh || . build/conda.sh; } &&
CMAKE := $(IN_ENVIRONMENT) cmake
# CMake makes folders by the umask, and an installation is for every user.
INSTALL := umask 022 && $(CMAKE) --install build --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"
WERROR := $(if $(CI),ON,OFF)
CTEST := @$(IN_ENVIRONMENT) ctest --output-on-failure --no-tests=error -j $(JOBS)

.NOTPARALLEL:
.PHONY: build demo install package tarball deb test test-extended test-all test-sanitize lint format bench fuzz clean configure-tests

build:
	@scripts/install-packages.sh build
	@test -f build/build.ninja || { $(CMAKE) --preset default -DPACELINE_WERROR=$(WERROR) --log-level=WARNING; }
	@$(CMAKE) --build build -j $(JOBS)

demo: build
	@rm -rf build/demo
	build/bin/paceline demo --out build/demo

install: build
	$(INSTALL)
	$(if $(filter yes,$(LINKS)),$(INSTALL) --component links)

package: deb tarball

tarball:
	@scripts/build-portable.sh $(JOBS) $(WERROR)

# A .deb is made only from a build with Debian's own packages.
deb: build
	@if test -f /etc/debian_version -a ! -f build/conda.sh; then \
	  scripts/install-packages.sh package && umask 022 && cpack --config build/CPackConfig.cmake; fi

configure-tests:
	@scripts/install-packages.sh build test
	@$(CMAKE) --preset default -DPACELINE_TESTS=ON -DPACELINE_WERROR=$(WERROR) --log-level=WARNING

test: configure-tests
	@$(CMAKE) --build build -j $(JOBS) --target all unit_tests program_tests
	$(CTEST) --test-dir build -L 'unit|program'

test-extended: configure-tests tarball
	@scripts/install-packages.sh package
	@scripts/install-testbeds.sh
	@scripts/install-conda.sh scripts/packages/conda/*.txt
	@scripts/install-debian13.sh
	@$(CMAKE) --build build -j $(JOBS) --target all extended_tests
	$(CTEST) --test-dir build -L extended

test-all: test test-extended

test-sanitize:
	@scripts/install-packages.sh build test
	@$(CMAKE) --preset sanitize -DPACELINE_WERROR=$(WERROR) --log-level=WARNING
	@$(CMAKE) --build build/sanitize -j $(JOBS) --target unit_tests
	$(CTEST) --test-dir build/sanitize -L unit

lint:
	@scripts/install-packages.sh build test lint
	@$(CMAKE) --preset lint --log-level=WARNING
	@JOBS=$(JOBS) scripts/lint.sh $(ONLY)

format:
	@scripts/install-packages.sh lint
	@scripts/lint.sh --fix $(ONLY)

bench: configure-tests
	@scripts/install-packages.sh bench
	@scripts/install-conda.sh scripts/packages/conda/py-spy.txt
	@$(CMAKE) --build build -j $(JOBS) --target all benchmarks
	@status=0; for program in build/bench-bin/*$(ONLY)*; do echo "== $${program##*/}"; $$program || status=1; done; exit $$status

fuzz:
	@scripts/install-packages.sh build test fuzz
	@$(CMAKE) --preset fuzz --log-level=WARNING
	@$(CMAKE) --build build/fuzz -j $(JOBS) --target fuzzers
	@scripts/fuzz.sh $(FUZZ_SECONDS) build/fuzz/fuzz-bin/*$(ONLY)*

clean:
	rm -rf build
