# shellcheck shell=bash disable=SC2034
# Sourced by the scripts. It moves to the project's root, and names the places that they share.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=$PWD/.venv
# Large downloads live outside the checkout, at one path, so that ccache serves every checkout.
cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/tensorwell

say() { printf '==> %s\n' "$*"; }
warn() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
have() { command -v "$1" >/dev/null; }

fail() {
  warn "$@"
  exit 1
}

# Prints the comment at the top of the running script, which is named from the project's root.
usage() { sed -n '1d; /^#/!q; s/^# \{0,1\}//p' "$1"; }

bad_usage() {
  warn "unknown argument '$1'; see --help"
  exit 2
}

# Python may be told to store no bytecode, and then each process that a test starts compiles its
# imports again, which takes seconds for Dask or PyTorch.
cache_bytecode() {
  unset PYTHONDONTWRITEBYTECODE
  export PYTHONPYCACHEPREFIX=$PWD/.cache/bytecode
}

# True inside an environment made from environment.yml.
in_conda() {
  [[ -n ${CONDA_PREFIX:-} ]] && compgen -G "$CONDA_PREFIX/conda-meta/cli11-*" >/dev/null
}

# A build folder remembers its compiler and libraries, so each package set has its own.
if in_conda; then build_dir=build-conda; else build_dir=build; fi

# configure FOLDER [CMAKE_ARGUMENT...]. A folder that is already configured keeps its generator.
configure() {
  local options=(--log-level=WARNING)
  if in_conda; then options+=("-DCMAKE_PREFIX_PATH=$CONDA_PREFIX"); fi
  if have ninja; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  cmake -S . -B "$1" "${options[@]}" "${@:2}"
}

# build FOLDER [CMAKE_ARGUMENT...]
build() {
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" "${@:2}"
}

# conda_environment FOLDER MICROMAMBA_ARGUMENT... makes an environment, unless FOLDER already holds
# one made from the same arguments and files.
conda_environment() {
  local folder=$1 argument request
  shift
  request=$(for argument; do if [[ -f $argument ]]; then cat "$argument"; else echo "$argument"; fi; done)
  if [[ -f $folder/.request && $(<"$folder/.request") == "$request" ]]; then return; fi
  say "Installing from conda-forge into $folder"
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "$@" || return
  echo "$request" >"$folder/.request"
}
