# A tag such as v0.1.0 drafts a GitHub release. Nothing goes to a package registry.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  test:
    uses: ./.github/workflows/test.yml

  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: packaging/build
      - name: Install the npm package, and run the bundled manifests' tests
        run: |
          npm install --global --prefix "$RUNNER_TEMP/npm" ./target/packages/*.tgz
          "$RUNNER_TEMP/npm/bin/relay" lint
      - uses: actions/upload-artifact@v4
        with:
          name: built-${{ matrix.runner }}
          path: |
            target/packages/*.tar.gz
            target/packages/*.whl
          if-no-files-found: error

  gather:
    needs: [test, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: built-*
          merge-multiple: true
          path: packages
      - run: packaging/build --gather packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages
      - name: Draft the release, if the tag is the version in Cargo.toml
        if: github.ref_type == 'tag'
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          test -f "packages/relay-delegate-${GITHUB_REF_NAME#v}.tgz"
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes packages/*
