# Everything is installed into $(VENV). The top of setup.py lists the variables that steer the build.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Compiling every module of every package would take longer than installing them.
INSTALL = $(BIN)/pip install -q --no-compile
PYTEST = $(BIN)/python -m pytest -q $(PYTEST_ARGS)

.PHONY: help develop build demo wheel test test-gpu test-arm test-installs release-check clean
.PHONY: lint lint-python lint-c lint-cuda sanitize sanitize-address sanitize-thread sanitize-cuda
.NOTPARALLEL:
.SILENT: $(VENV)/.base build demo wheel
export PIP_DISABLE_PIP_VERSION_CHECK = 1

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 18

BUILD_REQUIRES = import tomllib; from buildtools import toolkit; \
	print(*tomllib.load(open("pyproject.toml", "rb"))["build-system"]["requires"], \
		*toolkit.requirements(), sep="\n")

# pip would compile from scratch each time, so the extension is left to `build`.
$(VENV)/.base: pyproject.toml
	echo "Installing into $(VENV)"
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -c '$(BUILD_REQUIRES)' > $(VENV)/build-requires.txt
	$(INSTALL) -r $(VENV)/build-requires.txt
	GPUKERN_COMPILE=0 $(INSTALL) --no-build-isolation -e .
	touch $@

# By name, so that pip adds the extras to what is installed and leaves the extension alone.
$(VENV)/.develop: $(VENV)/.base
	$(INSTALL) 'gpukern[test,lint]'
	touch $@

develop: $(VENV)/.develop ## Install what the tests and the linters need

build: $(VENV)/.base ## Install, compiling whatever has changed for the cards that are present
	GPUKERN_CUDA_ARCHS="$${GPUKERN_CUDA_ARCHS-native}" $(BIN)/python setup.py -q build_ext --inplace

demo: build ## Time and check one workload on the best device present
	$(BIN)/gpukern demo

wheel: ## Build the release wheel into dist/; needs micromamba
	buildtools/wheel

test: $(VENV)/.develop build ## Run the tests, skipping those that need a missing GPU
	$(PYTEST)

test-gpu: $(VENV)/.develop build ## Run the tests, failing if there is no GPU
	GPUKERN_REQUIRE_GPU=1 $(PYTEST)

test-arm: $(VENV)/.base ## Cross-compile for ARM, and test the kernels under an emulator
	PYTHON=$(BIN)/python .ci/arm

test-installs: ## Install the last commit in each supported way, and run the demo there
	PYTHON=$(PYTHON) .ci/installs

# `build` takes every architecture here, since an empty list means the default one.
release-check: ## Everything that a release must pass without a GPU; needs Debian and micromamba
	.ci/tools arm
	GPUKERN_WERROR=1 GPUKERN_CUDA_ARCHS= $(MAKE) THOROUGH=1 lint test sanitize test-arm
	$(MAKE) test-installs

lint: lint-python lint-c lint-cuda ## Check style and types; needs clang-format and clang-tidy

lint-python: $(VENV)/.develop
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# Without THOROUGH=1, the static analyser follows a tenth as many paths through a long function.
TIDY = xargs -P "$$(nproc)" -I {} clang-tidy --quiet $(CHECKS) {} -- -Icsrc \
	$(if $(THOROUGH),,-Xclang -analyzer-config -Xclang max-nodes=20000)
SYSTEM_HEADERS = import numpy, sysconfig; \
	print("-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include())

# Clang builds the C for ARM, so its own warnings count too.
lint-c: CHECKS = '--checks=clang-diagnostic-*'
lint-c: $(VENV)/.base
	clang-format --dry-run --Werror $$(find csrc -name "*.[ch]")
	find csrc -name "*.c" | $(TIDY) -std=c11 -D_GNU_SOURCE -DGK_CUDA_ARCHS='"75"' -march=sapphirerapids \
		-Wall -Wextra $$($(BIN)/python -c '$(SYSTEM_HEADERS)')

# clang 14 predates this toolkit: it is kept from the texture headers, which CUDA 12 removed, and
# does not know __noinline__.
CUDA_HOME ?= /usr/local/cuda
lint-cuda:
	clang-format --dry-run --Werror $$(find cuda -type f)
ifeq ($(wildcard $(CUDA_HOME)/include),)
	@echo "No CUDA toolkit for clang-tidy to read; the build takes nvcc from NVIDIA's wheels."
else
	mkdir -p build/tidy && touch build/tidy/texture_fetch_functions.h
	find cuda -name "*.cu" | $(TIDY) -Icuda -x cuda -std=c++17 --cuda-host-only --cuda-path=$(CUDA_HOME) \
		-Wno-unknown-cuda-version -isystem $(CUDA_HOME)/include/cccl -Xclang -fcuda-allow-variadic-functions \
		-Ibuild/tidy -D__CLANG_CUDA_TEXTURE_INTRINSICS_H__ -D__noinline__=
endif

# The address sanitizer takes the tests that are marked for it, or all with THOROUGH=1. Naming
# their files spares the others' imports, which are slow under a sanitizer.
sanitize: sanitize-address sanitize-thread ## Test the C code under ASan, UBSan and TSan; needs gcc

sanitize-address: SANITIZERS = address,undefined
sanitize-address: RUNTIME = libasan.so
# test_shared_memory runs only nvcc, which fails with the sanitizer preloaded.
sanitize-address: TESTS = $(if $(THOROUGH),,sanitize and) \
	not (gpu or dask or notebooks or beyond_int32 or test_shared_memory)
sanitize-address: FILES = $$(grep -rlE --include="test_*.py" "mark.sanitize" tests)
sanitize-thread: SANITIZERS = thread
sanitize-thread: RUNTIME = libtsan.so
sanitize-thread: TESTS = (sanitize or thread) and not (gpu or dask or fork)
sanitize-thread: FILES = $$(grep -rlE --include="test_*.py" "mark.sanitize|def test.*thread" tests)

# gcc 12's sanitizers fail on kernels that randomise addresses widely.
FIXED_ADDRESSES = $(shell setarch -R true 2> /dev/null && echo setarch -R)

# Python itself is not instrumented, so the sanitizer is preloaded, with the C++ library whose
# exceptions it intercepts.
sanitize-address sanitize-thread: $(VENV)/.develop
	GPUKERN_CUDA=0 CC=gcc LDFLAGS=-fsanitize=$(SANITIZERS) \
		CFLAGS="-O1 -g1 -fsanitize=$(SANITIZERS) -fno-sanitize-recover=all" \
		$(BIN)/python setup.py -q build --build-base build/$@ --build-lib build/$@/lib
	$(FIXED_ADDRESSES) env \
		LD_PRELOAD="$$(gcc -print-file-name=$(RUNTIME)) $$(gcc -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1 OPENBLAS_NUM_THREADS=1 \
		PYTHONSAFEPATH=1 PYTHONPATH=$(CURDIR)/build/$@/lib:$(CURDIR) \
		$(PYTEST) --capture=sys -k "$(TESTS)" $(if $(THOROUGH),,$(FILES))

# NVIDIA's Python bindings make failing API calls as they load, which memcheck would count. The
# host's backtraces keep Python's frames alive, with their arrays, which the tests take for leaks.
sanitize-cuda: $(VENV)/.develop build ## Test the kernels under compute-sanitizer; needs a GPU
	for tool in memcheck racecheck initcheck synccheck; do \
		GPUKERN_REQUIRE_GPU=1 compute-sanitizer --tool $$tool --error-exitcode 1 \
			--report-api-errors no --show-backtrace device $(PYTEST) -m "sanitize and gpu" || exit; \
	done

clean: ## Remove what was built and installed
	rm -rf .venv build dist *.egg-info gpukern/*.so
