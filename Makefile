# Every target installs or fetches what it needs, given Rust 1.100, JDK 25 and Python 3.15.
#
#   make demo                one job on stock Spark and on Faro
#   make test                lint, then the tests: Spark 4.3 in full and 3.5 in brief
#   make test-all            also these, each of which runs alone too:
#     test-slow                the tests that are tagged Slow
#     test-sql                 Spark's own adaptive-execution and join suites, with Faro
#     test-versions            every Spark in brief on its newest JDK; test-brief-4.1 is one
#     test-packages            the last commit's clone, tarball and `cargo install`, as a new user
#   make lint, make format
#   make dist                the command, the library, conf/, the jars and a tarball, in dist/
#   make install PREFIX=dir  copies dist/ to dir, keeping the files that dir/conf already has
#   make bench               measures, and rewrites docs/benchmarks.md; BENCH=--help lists options
#   make native, make jars   only build; FARO_PROFILE=release optimizes fully, and
#                            FARO_PROFILE=dist also links against glibc 2.28

SPARKS ?= 3.5 4.0 4.1 4.2 4.3
PREFIX ?= /usr/local
export FARO_PROFILE ?= debug
brief_tests = $(SPARKS:%=test-brief-%)

SHELL := bash
.SHELLFLAGS := -euo pipefail -c
MAKEFLAGS += --no-print-directory
.NOTPARALLEL:
.PHONY: test test-all test-binaries test-native test-full test-slow test-sql test-versions $(brief_tests)
.PHONY: test-packages demo lint format dist install bench native jars compiler linters clean

cargo_target = $(or $(CARGO_TARGET_DIR),target)
java_sources = $(shell find scala integration-tests -name '*.java' -not -path '*/target/*')
shell_sources = $(shell grep -rlE '^(.!.*\b(ba)?sh$$|. shellcheck shell=)' \
	--exclude-dir=target .ci integration-tests native sbt scripts)
python_tools = $$(scripts/venv scripts/lint-requirements.txt)

demo bench: FARO_PROFILE = release
dist: override FARO_PROFILE = dist

demo: native
	sbt/sbt spark/package bench/package
	@$$(scripts/venv)/python -m bench.demo

bench: jars
	@scripts/apt-install libfabric1 fusermount3:fuse3 tc:iproute2 nsenter:util-linux
	@scripts/apt-install fi_pingpong:libfabric-bin
	$$(scripts/venv bench/requirements.txt)/python -m bench $(BENCH)

test: lint test-native test-full test-brief-3.5

test-all: test test-slow test-sql test-versions test-packages

test-full: test-binaries
	FARO_SPARK=4.3 sbt/sbt 'testOnly -- -l Slow'

test-slow: test-binaries
	FARO_SPARK=4.3 sbt/sbt 'testOnly -- -n Slow'
	FARO_SPARK=3.5 sbt/sbt 'integration/testOnly *YarnSuite *MapReduceJobSuite -- -l Slow' \
	  'integration/testOnly *MapReducePluginSuite'
	integration-tests/fabrics --slow $(cargo_profile)

test-sql: test-binaries
	FARO_SPARK=4.3 sbt/sbt sparkSql/test

test-packages:
	integration-tests/packages

test-versions: $(brief_tests)

$(brief_tests): test-brief-%: test-binaries
	FARO_SPARK=$* sbt/sbt 'spark/testOnly -- -l Slow' 'integration/testOnly -- -n Brief'

# One build of all targets serves Cargo's tests and gives the JVM's their library and command.
test-binaries: compiler
	@scripts/apt-install libfabric1
	cargo build --locked --workspace --all-targets $(cargo_profile)

test-native: test-binaries
	@scripts/apt-install ip:iproute2 mount:mount script:bsdutils unshare:util-linux
	cargo test --locked --workspace $(cargo_profile)
	integration-tests/fabrics $(cargo_profile)

# scalac's and javac's warnings are errors in every build, so compiling is their lint. The
# integration tests compile against the packaged jar, which holds the native library.
lint: linters test-binaries
	cargo fmt --all --check
	shellcheck --external-sources $(shell_sources)
	$(python_tools)/ruff format --check
	$(python_tools)/ruff check
	$(python_tools)/mypy
	scripts/java-format --dry-run --set-exit-if-changed $(java_sources)
	cargo clippy --locked --workspace --all-targets -- -D warnings
	sbt/sbt scalafmtSbtCheck scalafmtCheckAll sparkSql/scalafmtCheckAll Test/compile

format: linters
	cargo fmt --all
	$(python_tools)/ruff check --fix-only --select I
	$(python_tools)/ruff format
	scripts/java-format --replace $(java_sources)
	sbt/sbt scalafmtSbt scalafmtAll sparkSql/scalafmtAll

dist: native
	rm -rf dist build/jars/dist
	for spark in $(SPARKS); do FARO_SPARK=$$spark sbt/sbt spark/package; done
	FARO_SPARK=3.5 sbt/sbt yarn/package mapreduce/package
	install -D -t dist/bin $(cargo_target)/dist/faro
	install -D -t dist/lib $(cargo_target)/dist/libfaro.so
	install -D -m 644 -t dist/jars build/jars/dist/*.jar
	install -D -m 644 -t dist/conf conf/*
	scripts/pack

# An existing dist/ is used as it is, so that `sudo make install` builds nothing as root.
install:
	@[[ -d dist/conf ]] || $(MAKE) dist
	install -D -t '$(DESTDIR)$(PREFIX)/bin' dist/bin/*
	install -D -t '$(DESTDIR)$(PREFIX)/lib' dist/lib/*
	install -D -m 644 -t '$(DESTDIR)$(PREFIX)/jars' dist/jars/*
	for file in dist/conf/*; do to='$(DESTDIR)$(PREFIX)'/$${file#dist/}; \
	  [[ -e $$to ]] || install -D -m 644 "$$file" "$$to"; done

cargo_profile = $(if $(filter release,$(FARO_PROFILE)),--release)

native: compiler
	$(if $(filter dist,$(FARO_PROFILE)),scripts/portable-build,cargo build --locked --workspace $(cargo_profile))

jars: native
	sbt/sbt spark/package yarn/package mapreduce/package bench/package

compiler:
	@scripts/apt-install cc:build-essential

linters: compiler
	@scripts/apt-install shellcheck:shellcheck
	@{ cargo fmt --version && cargo clippy --version; } &>/dev/null || rustup component add rustfmt clippy

clean:
	cargo clean
	rm -rf build dist {project,project/project,scala/*,scala/yarn/stand-in,integration-tests{,/*}}/target
