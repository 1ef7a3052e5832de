name: Test

on: [push, pull_request, workflow_dispatch]

permissions:
  contents: read

defaults:
  run:
    shell: bash  # naming it turns on pipefail

jobs:
  # A job of its own, so that it answers within minutes, whatever the tests do.
  self-test:
    name: Self-test on ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - run: pip install .
      - name: Run the self-test, and show it on the run's summary page
        run: |
          status=0
          lobster-nb doctor --self-test 2>&1 | tee "$RUNNER_TEMP/self-test.txt" || status=$?
          { echo '````text'; cat "$RUNNER_TEMP/self-test.txt"; echo '````'; } >> "$GITHUB_STEP_SUMMARY"
          exit "$status"

  test:
    name: Tests on ${{ matrix.os }}
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    env:
      # macOS is not Linux, and Ubuntu's runners restrict namespaces. The log gives each reason.
      LOBSTER_NB_TEST_MAY_SKIP: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: {python-version: "3.12"}
      - uses: mamba-org/setup-micromamba@v2
        with: {init-shell: none}
      - run: make reference
      - run: make test
