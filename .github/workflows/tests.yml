name: Tests

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      OMP_NUM_THREADS: "1"
      PYTHONUTF8: "1"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install what the tests of pages and tables need
        if: runner.os == 'Linux'
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends poppler-utils texlive-latex-base texlive-latex-recommended
      - run: pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - run: pip install --editable ".[dev]"
      - run: ruff check .
      - run: ruff format --check .
      - run: mypy --platform linux
      - run: lint-imports
      - run: pytest -n auto --dist loadfile
