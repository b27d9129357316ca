# One image for every role: operator, replica, proxy and command line. `docker build .` compiles it
# inside Linux, for amd64 or arm64, and keeps the downloads and the build in cache mounts.

# Its Rust is that of rust-toolchain.toml, and the archive needs no newer glibc than it has.
ARG BUILDER=docker.io/library/rust:1.95.0-slim-bookworm

FROM ${BUILDER} AS build
RUN apt-get update -qq && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends g++ make python3-venv && \
    rm -rf /var/lib/apt/lists/*
WORKDIR /src
COPY . .
ARG PROFILE=release
ARG CARGO_PROFILE_DEV_OPT_LEVEL=0
# One build uses the caches at a time. With `sharing=locked`, buildah's second such step waits for ever.
RUN --mount=type=cache,id=inorder,target=/cache \
    --mount=type=cache,id=inorder-crates,target=/usr/local/cargo/registry \
    flock /cache tools/in-container image /out

FROM build AS build-archive
RUN tools/archive /out/usr/local/bin/inorder /archive

# `docker build --target archive --output DIR .` leaves the release's archive in DIR.
FROM scratch AS archive
COPY --from=build-archive /archive/ /

FROM build AS build-worker
ARG PROFILE=release
ARG CARGO_PROFILE_DEV_OPT_LEVEL=0
RUN --mount=type=cache,id=inorder,target=/cache \
    --mount=type=cache,id=inorder-crates,target=/usr/local/cargo/registry \
    flock /cache tools/in-container worker /worker

FROM scratch AS image
COPY --from=build /out/ /
LABEL org.opencontainers.image.title=inorder \
      org.opencontainers.image.description="Durable queues and ordered workflows for Kubernetes" \
      org.opencontainers.image.licenses=Apache-2.0
ENV PATH=/usr/local/bin
USER 65532:65532
EXPOSE 7401 7402
ENTRYPOINT ["/usr/local/bin/inorder"]

# For the examples and the tests: the image, with the example worker, a shell and a few tools on top.
FROM image AS worker
COPY --from=build-worker /worker/ /
ENTRYPOINT ["/usr/local/bin/ordered_worker"]

# The last stage is what a build with no target gives.
FROM image
