name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

env:
  PYTHONUTF8: "1"

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Add OpenMP for XGBoost, and Poppler for the tests of the PDF
        if: runner.os == 'macOS'
        run: brew install libomp poppler
      - name: Lint and test, with the installer from end to end
        if: runner.os == 'Linux'
        run: .ci/run
      - name: Test
        if: runner.os != 'Linux'
        run: |
          python installer/bootstrap.py test
          python installer/bootstrap.py test plugins/auditor-tableshift

  install:
    strategy:
      fail-fast: false
      matrix:
        include:
          - os: ubuntu-latest
            launcher: install.sh
          - os: macos-latest
            launcher: install.command
          - os: windows-latest
            launcher: install.cmd
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Add OpenMP for XGBoost
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Install from the checkout
        run: |
          python installer/bootstrap.py install
          if [ "$RUNNER_OS" = Windows ]; then
            cygpath -w "$LOCALAPPDATA/ConfoundAuditor/bin" >> "$GITHUB_PATH"
          else
            echo "$HOME/.local/bin" >> "$GITHUB_PATH"
          fi
      - name: Audit the example
        run: |
          auditor doctor
          auditor example --out "$RUNNER_TEMP/my audit.pdf"
      - name: Add a plugin, and upgrade from a bundle with no index
        env:
          LAUNCHER: ${{ matrix.launcher }}
        run: |
          python installer/bootstrap.py add plugins/template
          auditor plugins > "$RUNNER_TEMP/before.txt"
          python installer/bootstrap.py bundle dist/bundle
          PIP_NO_INDEX=1 "dist/bundle/$LAUNCHER" < /dev/null
          auditor plugins | diff "$RUNNER_TEMP/before.txt" -
      - name: Uninstall
        run: |
          python installer/bootstrap.py uninstall --yes
          test -z "$(command -v auditor)"
          test -s "$RUNNER_TEMP/my audit.pdf"
