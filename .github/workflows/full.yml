name: full

# The profile's ranges end in `latest`, so a new release of PyTorch or CUDA is checked in its week.
on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
    steps:
      - uses: actions/checkout@v5
      - id: plan
        uses: ./.github/actions/kernel-matrix
        with:
          command: plan
          args: --profile full --shards 16

  shard:
    needs: plan
    name: ${{ matrix.shard }}, ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/kernel-matrix
        with:
          args: ${{ matrix.args }}
          shard: ${{ matrix.shard }}
          # Sixteen caches would push out the one that pull requests use.
          cache: false

  merge:
    needs: [plan, shard]
    if: ${{ !cancelled() && needs.plan.result == 'success' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: ./.github/actions/kernel-matrix
        with:
          command: merge
