name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Rust and kpt
        run: |
          rustup default 1.100
          gh release download --repo kptdev/kpt --pattern kpt_linux_amd64 --output kpt
          sudo install kpt /usr/local/bin/kpt && rm kpt
        env:
          GH_TOKEN: ${{ github.token }}
      # The packaging and container tests need root.
      - run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run
