name: Leaderboard

on:
  pull_request:
    paths: ["leaderboard/**", "rsbench/leaderboard/**"]
  push:
    branches: [main]
    paths: ["leaderboard/**", "rsbench/leaderboard/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
          cache: pip
      - run: pip install torch torchvision --index-url https://download.pytorch.org/whl/cpu
      - run: pip install .
      - run: rsbench leaderboard check
      - run: rsbench leaderboard build
      - name: The README is up to date
        if: github.event_name == 'pull_request'
        run: git diff --exit-code leaderboard/README.md
      - uses: actions/upload-pages-artifact@v3
        with:
          path: leaderboard/site

  publish:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main'
    needs: check
    runs-on: ubuntu-latest
    concurrency: pages
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@v4
