# Builds the packages on each system, installs the wheel as a user would, and runs the main job beside a real Hermes.
name: packages

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  main-job:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    defaults:
      run:
        shell: bash
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
      UV_TOOL_BIN_DIR: ${{ github.workspace }}/target/installed
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - name: Install Rust and uv
        run: |
          rustup toolchain install 1.95.0 --profile minimal
          rustup default 1.95.0
          python -m pip install uv
      - name: Build the packages
        run: docker/release
      # The last version that Hermes's own makers published as a package.
      - name: Install the wheel and Hermes
        run: |
          uv tool install target/dist/*.whl
          uv tool install hermes-agent==0.19.0 --with aiohttp
      - name: Run the main job
        run: python tests/main-job.py --disposable "$UV_TOOL_BIN_DIR" "$UV_TOOL_BIN_DIR/hermes"
      - uses: actions/upload-artifact@v4
        with:
          name: readiness-${{ matrix.os }}
          path: |
            target/dist/*.whl*
            target/dist/*.deb*
            target/dist/*.tar.gz*
          if-no-files-found: error
