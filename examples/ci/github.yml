# Save as .github/workflows/normwatch.yml, and replace OWNER with the account that hosts normwatch.
name: normwatch
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read

jobs:
  norms:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: OWNER/normwatch@main
        with:
          server: ${{ vars.NORMWATCH_SERVER }}
          token: ${{ secrets.NORMWATCH_TOKEN }}
          # A shared runner's timings say little. On your own GPU runner, drop this and add `extras: cuda13`.
          arguments: --suite checks
