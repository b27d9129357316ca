# shellcheck shell=bash
# Builds images from programs on this machine, with nothing pulled. Sourced by the other scripts.

has_docker() {
  docker info >/dev/null 2>&1
}

# stage ROOT PROGRAM...: copies programs into ROOT/usr/local/bin, with the libraries they load.
# The system's libraries keep their paths. Others go to ../lib, where our rpath looks.
stage() {
  local root=$1 program needs library copy
  for program in "${@:2}"; do
    install -D --strip "$program" "$root/usr/local/bin/$(basename "$program")"
    needs=$(ldd "$program")
    if [[ $needs == *"not found"* ]]; then
      echo "image: $program lacks a library: $needs" >&2
      return 1
    fi
    while read -r library; do
      case $library in
        /lib* | /usr/lib*) install -D "$library" "$root$library" ;;
        *)
          copy=$root/usr/local/lib/$(basename "$library")
          install -D "$library" "$copy"
          strip --strip-unneeded "$copy"
          ;;
      esac
    done < <(grep -o '/[^ ]*' <<<"$needs" | sort -u)
  done
}

# build_image NAME:TAG ARCHIVE BUILD_ARG...: builds with Docker or else buildah, and saves a docker-archive.
build_image() {
  local image=$1 archive=$2
  rm -f "$archive"
  if has_docker; then
    docker build --quiet --tag "$image" "${@:3}" >/dev/null
    docker save --output "$archive" "$image"
    return
  fi
  if ! command -v buildah >/dev/null; then
    if ((EUID != 0)) || ! command -v apt-get >/dev/null; then
      echo "image: this needs a running Docker, or buildah" >&2
      return 1
    fi
    echo "image: installing buildah" >&2
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends buildah >&2
  fi
  # The name that Docker and Kubernetes give a short one; buildah would choose localhost/.
  [[ $image == */* ]] || image=docker.io/library/$image
  local old
  old=$(buildah images --quiet "$image" 2>/dev/null) || true
  [[ -z $old ]] || buildah rmi "$image" >/dev/null
  buildah bud --quiet --pull-never --isolation chroot --tag "$image" "${@:3}" >/dev/null
  buildah push --quiet "$image" "docker-archive:$archive:$image"
}

# The chart's default image.
default_image() {
  echo "inorder:$(sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/inorder/Chart.yaml)"
}
