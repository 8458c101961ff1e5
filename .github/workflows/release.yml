name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
      - run: rustup default 1.100
      - name: Build the archive, and run its binary
        run: |
          archive=$(scripts/build-archive dist)
          tests/archive "$archive"
          echo "ARCHIVE=$archive" >> "$GITHUB_ENV"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/*
      - if: runner.os == 'Linux'
        uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: kustomize
          create-args: --channel conda-forge kustomize=5.8.1
      - name: Build and push the images of this architecture
        if: runner.os == 'Linux'
        shell: bash -el {0}
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME
          scripts/build-image "$ARCHIVE" "$image-$(uname -m)"
          scripts/build-image "$ARCHIVE" "$image-kustomize-$(uname -m)" with-kustomize
          docker push "$image-$(uname -m)"
          docker push "$image-kustomize-$(uname -m)"

  publish:
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Combine the images of both architectures
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          image=ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME
          for tag in "$image" "$image-kustomize"; do
            docker buildx imagetools create --tag "$tag" "$tag-x86_64" "$tag-aarch64"
          done
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --generate-notes
