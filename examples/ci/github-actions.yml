# Copy this to .github/workflows/, and set the variables TAILKEEPER_URL and TAILKEEPER_COMMIT of your repository.
name: tailkeeper
on: [push, pull_request]
permissions:
  contents: read
  security-events: write
jobs:
  check:
    runs-on: ubuntu-latest
    env:
      URL: ${{ vars.TAILKEEPER_URL }}
      COMMIT: ${{ vars.TAILKEEPER_COMMIT }}
    steps:
      - uses: actions/checkout@v4
      - id: cache
        uses: actions/cache@v4
        with:
          path: ~/.cargo/bin/tailkeeper
          key: tailkeeper-${{ runner.os }}-${{ env.COMMIT }}
      - if: steps.cache.outputs.cache-hit != 'true'
        run: cargo install --locked --git "$URL" --rev "$COMMIT" tailkeeper
      # Without code scanning, use --format github and leave the last step out.
      - run: tailkeeper check --format sarif . > "$RUNNER_TEMP/tailkeeper.sarif"
      - if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v3
        with:
          sarif_file: ${{ runner.temp }}/tailkeeper.sarif
