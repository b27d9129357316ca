# shellcheck shell=bash
# What e2e/run and e2e/kind share. Sourced from the top of the repository.

# shellcheck source=tools/conda.sh
source tools/conda.sh
# shellcheck source=tools/image.sh
source tools/image.sh

use_kubernetes_tools() {
  conda_env kubernetes kubernetes-client=1.34.3 kubernetes-helm=4.2.0 kubernetes-kind=0.31.0
  export PATH=$INORDER_CACHE/kubernetes/bin:$PATH
}

use_python_tools() {
  local venv=$INORDER_CACHE/e2e-venv
  if ! cmp -s e2e/requirements.txt "$venv/.installed"; then
    echo "e2e: installing the Python packages of e2e/requirements.txt into $venv" >&2
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check -r e2e/requirements.txt
    cp e2e/requirements.txt "$venv/.installed"
  fi
  export PATH=$venv/bin:$PATH
}

# Builds the shipped image, and on top of it the workers' image with the example worker and a shell.
# Exports their names and leaves their archives in ARCHIVES.
build_images() {
  local context=target/image/worker binaries program programs=()
  INORDER_IMAGE=$(default_image)
  export INORDER_IMAGE INORDER_WORKER_IMAGE=inorder-worker:dev
  ARCHIVES=(target/image/inorder.tar target/image/worker.tar)

  IMAGE=$INORDER_IMAGE tools/image
  binaries=$(tools/cargo-build --package inorder --package inorder-client --example ordered_worker)
  for program in sh cat dd find grep sleep; do programs+=("$(type -P "$program")"); done
  rm -rf "$context"
  (umask 022 && stage "$context/root" "$binaries/examples/ordered_worker" "${programs[@]}")
  build_image "$INORDER_WORKER_IMAGE" "${ARCHIVES[1]}" \
    --build-arg "BASE=$INORDER_IMAGE" --file e2e/worker.Dockerfile "$context"
}

# kind_up NAME: makes a kind cluster unless it exists, and loads ARCHIVES into it.
kind_up() {
  local archive
  if grep -qx "$1" <<<"$(kind get clusters)"; then
    kind export kubeconfig --name "$1"
  else
    kind create cluster --name "$1" --config e2e/kind.yaml --wait 5m
  fi
  for archive in "${ARCHIVES[@]}"; do kind load image-archive "$archive" --name "$1"; done
}
