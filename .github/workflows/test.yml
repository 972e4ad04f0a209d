name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt

      # This Ubuntu's bubblewrap is older than 0.11, and its kernel keeps ordinary users from namespaces.
      - name: Install bubblewrap
        if: runner.os == 'Linux'
        run: |
          "$CONDA/bin/conda" create --yes --prefix "$RUNNER_TEMP/tools" --override-channels --channel conda-forge 'bubblewrap>=0.11'
          sudo ln -s "$RUNNER_TEMP/tools/bin/bwrap" /usr/local/bin
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0

      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked --no-fail-fast
