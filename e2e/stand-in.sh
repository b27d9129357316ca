# shellcheck shell=bash
# Builds the Dockerfile where no image can be pulled. Sourced by e2e/run, as root on Debian 12.

STAND_IN_LABEL=dev.inorder.stand-in

# make_debian NAME: what the Dockerfile's base holds, less Rust: a minimal Debian with a C compiler.
make_debian() {
  local scratch container mirror
  # shellcheck disable=SC2016 # apt expands these.
  mirror=$(apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk '$1 == "bookworm" && !seen++ { print $2 }')
  echo "e2e: making $1 from Debian's packages" >&2
  scratch=$(mktemp -d)
  mmdebstrap --quiet --variant=minbase --include=ca-certificates,gcc,libc6-dev \
    bookworm "$scratch/root.tar" "deb $mirror bookworm main"
  container=$(buildah from scratch)
  buildah add --quiet "$container" "$scratch/root.tar" /
  # Package mirrors are trusted as this machine trusts them.
  buildah copy --quiet "$container" /usr/local/share/ca-certificates /usr/local/share/ca-certificates
  buildah run --isolation chroot "$container" update-ca-certificates
  buildah config --label "$STAND_IN_LABEL=true" "$container"
  buildah commit --quiet --rm "$container" "$1"
  rm -r "$scratch"
}

# Sets ENGINE and STAND_IN, the build's arguments. The base that they name has this machine's Rust,
# caches and target directory mounted at their own paths, so cargo finds its earlier work fresh.
use_stand_in() {
  local debian=localhost/inorder-stand-in:debian sysroot target settings base container each
  export ENGINE=buildah
  if ! command -v buildah >/dev/null || ! command -v mmdebstrap >/dev/null; then
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah mmdebstrap >&2
  fi
  buildah inspect --type image "$debian" >/dev/null 2>&1 || make_debian "$debian" >/dev/null

  sysroot=$(rustc --print sysroot)
  target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
  mkdir -p "$target"
  settings=("PATH=$sysroot/bin:/usr/sbin:/usr/bin" "CARGO_HOME=${CARGO_HOME:-$HOME/.cargo}"
    "CARGO_TARGET_DIR=$target" "INORDER_CACHE=$INORDER_CACHE")
  [[ -z ${CARGO_INCREMENTAL:-} ]] || settings+=("CARGO_INCREMENTAL=$CARGO_INCREMENTAL")
  base=localhost/inorder-stand-in:$(cksum <<<"${settings[*]}" | cut -d' ' -f1)
  if ! buildah inspect --type image "$base" >/dev/null 2>&1; then
    container=$(buildah from --pull-never "$debian")
    buildah config "${settings[@]/#/--env=}" "$container"
    buildah commit --quiet --rm "$container" "$base" >/dev/null
  fi

  STAND_IN=(--pull-never --build-arg "BUILDER=$base" --volume "$sysroot:$sysroot:ro")
  for each in "${CARGO_HOME:-$HOME/.cargo}" "$target" "$INORDER_CACHE"; do
    STAND_IN+=(--volume "$each:$each")
  done
}

# Keeps the layers of the last build, for the next, and removes those of earlier ones. Those that a
# container holds stay: it is another build's, which is running or was killed.
prune_stand_in() {
  local label
  build_target build-worker localhost/inorder-stand-in:last "${STAND_IN[@]}" --quiet >/dev/null
  for label in "$STAND_IN_LABEL" org.opencontainers.image.title=inorder; do
    buildah images --quiet --no-trunc --filter dangling=true --filter "label=$label" | cut -d: -f2 | sort |
      comm -23 - <(buildah containers --notruncate --format '{{.ImageID}}' | sort) |
      xargs -r buildah rmi >/dev/null
  done
}
