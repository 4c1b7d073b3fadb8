# shellcheck shell=bash disable=SC2034
# Sourced by the scripts. It moves to the project's root, and names the places that they share.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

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

on_debian_12() {
  grep -qsx 'ID=debian' /etc/os-release && grep -qsx 'VERSION_ID="12"' /etc/os-release
}

# True inside an environment made from environment.yml.
in_conda() {
  [[ -n ${CONDA_PREFIX:-} ]] && compgen -G "$CONDA_PREFIX/conda-meta/cli11-*" >/dev/null
}

# Prints a program that can install from conda-forge. In a login shell these are often functions,
# which leave the program's path in a variable.
conda_program() {
  local program
  for program in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if command -v "$program"; then return; fi
  done
  return 1
}
have_conda() { conda_program >/dev/null; }

# conda_packages FILE prints the dependencies in an environment's YAML file, one to a line.
conda_packages() { sed -n '/^dependencies:/,$s/^  - //p' "$1"; }

# conda_environment FOLDER PACKAGE... makes an environment, unless FOLDER already holds that one.
conda_environment() {
  local folder=$1 request="${*:2}" program
  if [[ -f $folder/.request && $(<"$folder/.request") == "$request" ]]; then return; fi
  program=$(conda_program) || fail "install micromamba, mamba or conda, to get ${folder##*/} from conda-forge"
  say "Installing from conda-forge into $folder"
  rm -rf "$folder"
  "$program" create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "${@:2}" || return
  echo "$request" >"$folder/.request"
}

# What conda-forge's compilers build against it runs on any Linux with this glibc or a later one.
oldest_glibc=2.28
if [[ $(uname -m) == x86_64 ]]; then conda_platform=linux-64; else conda_platform=linux-$(uname -m); fi
sysroot=sysroot_$conda_platform=$oldest_glibc

# Has the rest of the script build with the compiler and the libraries of environment.yml.
use_conda_toolchain() {
  export CONDA_PREFIX=$cache_dir/conda CC=gcc CXX=g++
  PATH=$CONDA_PREFIX/bin:$PATH
}

install_conda_toolchain() {
  local packages
  mapfile -t packages < <(conda_packages environment.yml)
  conda_environment "$cache_dir/conda" "${packages[@]}" "$sysroot"
}

# For what other machines will run, on which a flag such as -march=native would fail.
forget_build_flags() { unset {C,CXX,CPP,CUDA,LD}FLAGS CMAKE_ARGS CUDAARCHS CUDACXX CUDAHOSTCXX LD_LIBRARY_PATH; }

# Debian 12's own packages serve there. Elsewhere, conda-forge's do, which scripts/setup installs.
if ! on_debian_12 && ! in_conda && have_conda; then use_conda_toolchain; fi
uses_conda() { in_conda || [[ ${CONDA_PREFIX:-} == "$cache_dir/conda" ]]; }

# A build folder remembers its compiler and libraries, so a second package set has its own folders.
if on_debian_12 && uses_conda; then suffix=-conda; else suffix=; fi
build_dir=build$suffix
venv=$PWD/.venv$suffix

# configure FOLDER [CMAKE_ARGUMENT...]. A folder that is already configured keeps its generator.
configure() {
  local options=(--log-level=WARNING)
  if uses_conda; then
    options+=("-DCMAKE_PREFIX_PATH=$CONDA_PREFIX")
    # An earlier try may have found the system's compiler and libraries.
    grep -qsF "$CONDA_PREFIX" "$1/CMakeCache.txt" || options+=(--fresh)
  fi
  if have ninja; then export CMAKE_GENERATOR=${CMAKE_GENERATOR:-Ninja}; fi
  cmake -S . -B "$1" "${options[@]}" "${@:2}"
}

# build FOLDER [CMAKE_ARGUMENT...]
build() {
  cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(getconf _NPROCESSORS_ONLN)}" "${@:2}"
}
