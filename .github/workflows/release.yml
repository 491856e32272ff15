# Builds each variant on a machine of its own, and merges the results into the artifact `dist`.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:
    inputs:
      archs:
        description: The arch list
        default: all-major
      release:
        description: The package release
        default: "1"

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      variants: ${{ steps.plan.outputs.variants }}
    steps:
      - uses: actions/checkout@v4
      - id: plan
        env:
          ARCHS: ${{ inputs.archs || 'all-major' }}
          RELEASE: ${{ inputs.release || '1' }}
        run: |
          ci/build --cuda 12.9,13.0 --ib on,off --cpu x86_64,aarch64 \
            --archs "$ARCHS" --release "$RELEASE" --dry-run --json >plan.json
          echo "variants=$(jq --compact-output .variants plan.json)" >>"$GITHUB_OUTPUT"

  build:
    name: ${{ matrix.variant.name }} for ${{ matrix.variant.cpu }}
    needs: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        variant: ${{ fromJSON(needs.plan.outputs.variants) }}
    steps:
      - uses: actions/checkout@v4
      - env:
          FLAGS: ${{ toJSON(matrix.variant.flags) }}
        run: |
          mapfile -t flags < <(jq --raw-output '.[]' <<<"$FLAGS")
          export CONDA_EXE=$CONDA/bin/conda
          ci/build "${flags[@]}" --json >result.json
          # A release must not fall back to the runner's glibc.
          jq --exit-status '.missing == []' result.json
      - uses: actions/upload-artifact@v4
        with:
          name: part-${{ matrix.variant.name }}-${{ matrix.variant.cpu }}
          path: dist
          if-no-files-found: error
          retention-days: 1

  merge:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: part-*
          path: parts
      - run: ci/merge dist parts/*
      # No part has seen the others' packages.
      - run: build/bin/collforge check dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
          if-no-files-found: error
