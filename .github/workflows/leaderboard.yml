name: Leaderboard

on:
  # A request could edit this file, so the same check runs again on main before anything is published.
  pull_request:
    paths: ["leaderboard/**"]
  push:
    branches: [main]
    paths: ["leaderboard/**", "rsbench/**"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          # The base branch as it is now: its code and its pinned targets do the checking.
          ref: ${{ github.base_ref || github.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install torch --index-url https://download.pytorch.org/whl/cpu
      - run: pip install .
      - name: Take the request's submissions, as data and nothing more
        if: github.event_name == 'pull_request'
        env:
          COMMIT: ${{ github.event.pull_request.head.sha }}
        # GitHub's own merge of the request can be stale, so its very commit is merged here.
        run: |
          git fetch --no-tags origin "$COMMIT"
          merged=$(git merge-tree --write-tree HEAD "$COMMIT")
          git -c core.symlinks=false restore --source "$merged" -- leaderboard/submissions
          git show "$merged:leaderboard/README.md" > "$RUNNER_TEMP/README.md"
      - run: rsbench leaderboard check
      - run: rsbench leaderboard build
      - name: The request's README is up to date
        if: github.event_name == 'pull_request'
        run: diff "$RUNNER_TEMP/README.md" leaderboard/README.md
      - if: github.event_name != 'pull_request'
        uses: actions/upload-pages-artifact@v5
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
        uses: actions/deploy-pages@v5
