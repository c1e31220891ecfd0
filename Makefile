# Needs Rust, a C compiler and Python 3.10 or later. Everything is installed inside the checkout.

PYTHON ?= python3

# Tests on real public files run when that folder lies beside the checkout.
REAL_DATA := $(if $(wildcard ../shared/data),--include-ignored)

# TensorFlow, libtpu and cloud credential chains look for a metadata server, so tests that load
# them run with loopback as their only network. The light tests load none, and do without the
# isolation where the system forbids it.
OFFLINE := scripts/offline
OFFLINE_IF_ALLOWED = $(shell $(OFFLINE) true 2>/dev/null && echo $(OFFLINE))

# Not every platform and package index has libtpu. Where it is offered, a failed install is an error.
LIBTPU_OFFERED = $(shell .venv-interop/bin/python -m pip index versions libtpu 2>/dev/null)
NO_LIBTPU := warning: the package index offers no libtpu; its tests are skipped unless it is installed

# The generated shards need no buckets, Parquet or other optional part. Examples bring in the
# benchmarks' dependencies, which the demo never runs.
DEMO_FEATURES = $(if $(DATA),,--no-default-features)
DEMO_UNOPTIMISED := $(foreach crate,criterion fast_image_resize,--config profile.release.package.$(crate).opt-level=0)

IN_PARALLEL := --numprocesses 2 --dist loadfile

export TF_CPP_MIN_LOG_LEVEL ?= 1

.PHONY: demo test test-interop test-slow lint bench plugin extension
.PHONY: wheels test-arm lint-arm lint-workflows

## Trains a classifier on generated shards, or with DATA='glob' on your own.
demo: plugin
	cargo build --release --locked --package infeed --package infeed-cli --bin pipeline-bench \
		--example demo_data --example train $(DEMO_FEATURES) $(DEMO_UNOPTIMISED)
	$(if $(DATA),,target/release/examples/demo_data target/demo)
	target/release/pipeline-bench "$${DATA:-target/demo}" --print-spec > target/demo.toml
	target/release/examples/train target/demo.toml --steps 200
	target/release/pipeline-bench target/demo.toml --seconds 3

## The Rust tests, and the Python tests with light dependencies.
test: plugin extension .venv/installed
	$(OFFLINE_IF_ALLOWED) cargo test --workspace --locked --no-fail-fast -- $(REAL_DATA)
	$(OFFLINE_IF_ALLOWED) .venv/bin/python -m pytest $(IN_PARALLEL)

## The tests against TensorFlow, PyTorch, Keras, Ray, an S3 server and libtpu, which take 9 GB.
test-interop: plugin extension .venv-interop/installed
	$(if $(LIBTPU_OFFERED),PYTHON=$(PYTHON) scripts/install-plugin tpu,@echo "$(NO_LIBTPU)")
	PYTHON=.venv-interop/bin/python scripts/download-weights
	$(OFFLINE) .venv-interop/bin/python -m pytest $(IN_PARALLEL) python/tests/interop

## Suites that are too slow for CI.
test-slow: plugin extension .venv-slow/installed
	$(OFFLINE) .venv-slow/bin/python -m pytest python/tests/slow
	$(OFFLINE) cargo test --locked --no-default-features --test features_off
	cargo test --manifest-path engine/loom/Cargo.toml
	$(MAKE) test-arm
	scripts/check-install

# $(call clippy_apart,FOLDER): lints a crate outside the workspace, with the versions that ship.
# Nothing is linked, so libFuzzer need not be compiled.
clippy_apart = cp Cargo.lock $(1) && CUSTOM_LIBFUZZER_PATH=./unused \
	cargo clippy --manifest-path $(1)/Cargo.toml --target-dir target --all-targets -- -D warnings

lint: .venv/installed
	cargo fmt --all --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo fmt --check --manifest-path engine/loom/Cargo.toml
	cargo clippy --workspace --all-targets --locked -- -D warnings
	cargo clippy --locked --no-default-features --lib --test features_off -- -D warnings
	$(call clippy_apart,engine/loom)
	$(call clippy_apart,fuzz)
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy

# The crates that have code for Arm.
ARM_KERNELS := --target aarch64-unknown-linux-gnu -p infeed-simd -p infeed-augment
ARM_CRATES := $(ARM_KERNELS) -p infeed-codec

## Their tests and the pinned digests, on AArch64 under QEMU. docs/installing.md lists what it needs.
test-arm:
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc \
	CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER='qemu-aarch64 -L /usr/aarch64-linux-gnu' \
		scripts/cross cargo test --locked --no-fail-fast $(ARM_CRATES)
	rm -rf target/arm-wheel
	scripts/build-wheel aarch64 target/arm-wheel dev
	scripts/pytest-on-arm target/arm-wheel/*.whl python/tests/test_digests.py

# Not the codec's tests, whose libwebp would need a C compiler for Arm.
lint-arm:
	scripts/cross cargo clippy --locked $(ARM_CRATES) -- -D warnings
	scripts/cross cargo clippy --locked --all-targets $(ARM_KERNELS) -- -D warnings

lint-workflows:
	command -v actionlint || test -x .tools/actionlint/bin/actionlint || \
		micromamba create --quiet --yes --prefix "$(CURDIR)/.tools/actionlint" --channel conda-forge actionlint
	PATH="$$PATH:$(CURDIR)/.tools/actionlint/bin" actionlint .github/workflows/*.yml

## Wheels for Linux on x86-64 and AArch64, and an sdist, in dist.
wheels: .venv-wheels/installed
	scripts/build-wheel x86_64 dist
	scripts/build-wheel aarch64 dist
	.venv-wheels/bin/maturin sdist --out dist

bench: plugin
	cargo bench --locked

plugin:
	PYTHON=$(PYTHON) scripts/install-plugin

# Builds the extension module into python/infeed, from where every environment imports it.
extension:
	scripts/build-extension

## The manual, as a site in target/site.
.PHONY: docs
docs: .venv-docs/installed
	.venv-docs/bin/mkdocs build

# $(call environment,GROUP): a virtual environment with one of pyproject.toml's dependency groups.
define environment
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet 'pip>=25.1'
	$(@D)/bin/python -m pip install --quiet --no-compile --group $(1)
	echo "$(CURDIR)/python" > "$$($(@D)/bin/python -c 'import site; print(site.getsitepackages()[0])')/checkout.pth"
	touch $@
endef

.venv/installed: pyproject.toml
	$(call environment,test)

.venv-%/installed: pyproject.toml
	$(call environment,$*)
