---
name: Release
"on":
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install stable --profile default && rustup default stable
      - run: make lint audit
      # The node of tests/pods needs root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" make test test-versions test-oldest test-packaging test-arm64

  binary:
    strategy:
      matrix:
        include:
          - {target: x86_64-unknown-linux-gnu, runner: ubuntu-24.04}
          - {target: aarch64-unknown-linux-gnu, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: rustup toolchain install stable --profile minimal --target "$TARGET" && rustup default stable
      - run: PATH="$(.ci/venv release)/bin:$PATH" collection/build binary "$TARGET"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: dist/bin

  release:
    needs: [checks, binary]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          path: dist/bin
          merge-multiple: true
      - run: PATH="$(.ci/venv release)/bin:$PATH" collection/build pack
      - name: Publish the tarball, which must have the tag's version
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" "dist/k8s_template-core-${GITHUB_REF_NAME#v}.tar.gz" --generate-notes
