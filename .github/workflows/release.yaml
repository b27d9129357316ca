name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write
  packages: write

env:
  GH_TOKEN: ${{ github.token }}

jobs:
  # Each architecture compiles on a runner of its own, inside the Dockerfile's base image.
  build:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - name: Check the versions
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qx "version = \"$version\"" Cargo.toml
          grep -qx "version: $version" charts/inorder/Chart.yaml
          grep -qx "appVersion: \"$version\"" charts/inorder/Chart.yaml
      - name: Build and push this architecture's image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-${{ matrix.arch }}
          docker build --build-arg PROFILE=published --tag "$image" .
          docker build --build-arg PROFILE=published --target archive --output target/dist .
          test "$(docker run --rm "$image" --version)" = "inorder ${GITHUB_REF_NAME#v}"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$image"
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.arch }}
          path: target/dist
          if-no-files-found: error

  publish:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v5
        with:
          pattern: archive-*
          path: target/dist
          merge-multiple: true
      - name: Publish the image and the chart
        run: |
          source e2e/lib.sh
          fetch_tool helm
          repository=ghcr.io/${GITHUB_REPOSITORY,,}
          image=$repository:${GITHUB_REF_NAME#v}
          runbook=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/blob/$GITHUB_REF_NAME/docs/runbook.md
          sed -i "s|^  repository: .*|  repository: $repository|" charts/inorder/values.yaml
          sed -i "s|^  runbookUrl: .*|  runbookUrl: $runbook|" charts/inorder/values.yaml
          helm package charts/inorder --destination target/dist
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
          helm push target/dist/*.tgz "oci://ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/charts"
      - name: Publish the archives
        run: |
          (cd target/dist && sha256sum ./*.tar.gz ./*.tgz >SHA256SUMS)
          gh release create "$GITHUB_REF_NAME" target/dist/* --generate-notes --verify-tag
