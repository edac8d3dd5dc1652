# This has been linted with actionlint, but has never run on GitHub.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # .ci/run and the tests install their tools with it.
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install
      - run: .ci/run
      - name: Check the dependencies for known vulnerabilities
        run: ~/.cache/tailkeeper/cargo-deny/bin/cargo-deny check advisories

  release:
    if: github.event_name == 'push'
    needs: test
    runs-on: ubuntu-24.04
    # Debian has both architectures' packages on one server, and its older glibc lets the command run on more machines.
    container: rust:1.95-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: azure/setup-helm@v4
      - name: Install the cross compiler
        run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          apt-get update
          apt-get install -y gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup toolchain install
          rustup target add aarch64-unknown-linux-gnu
      # To publish, install skopeo, log in, and add --registry.
      - run: deploy/release.sh
      - uses: actions/upload-artifact@v4
        with:
          name: tailkeeper
          path: target/dist
          if-no-files-found: error
