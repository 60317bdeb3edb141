name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          # The last is the default, which the install checks use. The tests take the newer.
          python-version: |
            3.12
            3.11
      - run: bash .ci/run

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        cuda: ["12", "13"]
    steps:
      - uses: actions/checkout@v4
      - run: docker compose -f docker/compose.yaml config --quiet
      - run: docker build -f docker/Dockerfile --build-arg CUDA=${{ matrix.cuda }} -t gpusw .
      - name: Run it without a GPU
        run: |
          docker run --rm gpusw check
          docker run --rm gpusw sample --lattice 16x16 --beta critical -n 100 --out run.zarr
