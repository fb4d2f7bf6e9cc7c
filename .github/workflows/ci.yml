name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    # .ci/run installs Debian's packages as root, and two tests make namespaces of their own.
    container:
      image: python:3.11-bookworm
      options: --init --cap-add SYS_ADMIN --cap-add NET_ADMIN --shm-size 4g
    timeout-minutes: 60
    env:
      # The runner has no GPU, and no room for two builds of torch with CUDA.
      UV_TORCH_BACKEND: cpu
    steps:
      - uses: actions/checkout@v4
      - run: .ci/run
