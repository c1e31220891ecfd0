# Builds the wheels and the sdist for a version's tag, and keeps them with the run. It uploads
# nothing to a package index.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - name: Check that the tag names the version
        run: test "$GITHUB_REF_NAME" = "v$(cargo pkgid --package infeed | sed 's/.*[#@]//')"
      - run: make wheels
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error

  run:
    needs: build
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist
      - name: Check that this CPU's wheel gives the pinned bytes
        run: |
          python3 -m venv .venv
          .venv/bin/pip install dist/*_"$(uname -m)".whl ml_dtypes pillow pytest
          .venv/bin/pytest python/tests/test_digests.py
