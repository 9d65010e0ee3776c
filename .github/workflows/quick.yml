name: quick

on:
  pull_request:
  # A pull request can read the caches of the branch that it is against.
  push:
    branches: [main]

permissions:
  contents: read

concurrency:
  group: quick-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  matrix:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/kernel-matrix
        with:
          args: --profile quick

  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.95 --profile minimal --component clippy,rustfmt --no-self-update
      - name: Make room for the toolchains and PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: bash .ci/run
        env:
          RUSTUP_TOOLCHAIN: "1.95"
