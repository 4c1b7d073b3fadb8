# shellcheck shell=bash disable=SC2034
# What .ci/run and scripts/release-check share.

# shellcheck source=scripts/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

strict=(-DTENSORWELL_WERROR=ON)
clang=(-DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 "${strict[@]}")
asan=("${clang[@]}" '-DTENSORWELL_SANITIZE=address,undefined' -DTENSORWELL_BUILD_FUZZERS=ON)
with_python=(-DTENSORWELL_BUILD_PYTHON=ON "-DPython_EXECUTABLE=$venv/bin/python")
gigabyte_tests='test_a_cluster_that_loses_a_worker or test_a_large_shard_streams'

# Where the system has no nvcc, `scripts/setup cuda` puts one here.
PATH=$PATH:$cache_dir/cuda/bin
# Debugging information names the build folder, which would keep checkouts from sharing objects.
export CCACHE_NOHASHDIR=1
# The programs exit with 1 on ordinary failures, which some tests expect.
export ASAN_OPTIONS=exitcode=66:external_symbolizer_path=/usr/bin/llvm-symbolizer-19
export UBSAN_OPTIONS=exitcode=66:print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:external_symbolizer_path=/usr/bin/llvm-symbolizer-19
# A missing package or tool fails. Only the frameworks stage has what tests/frameworks needs.
export PYTEST_ADDOPTS='--fail-skips --ignore=tests/frameworks'

# The project's files that match the patterns, committed or not.
files() { git -c core.quotePath=false ls-files --cached --others --exclude-standard -- "$@"; }

# test_with_asan FOLDER PYTEST_OPTIONS
test_with_asan() {
  # Where new would throw std::bad_alloc, AddressSanitizer ends the process.
  local fatal=tests/client/python/test_process.py::test_a_permutation_that_cannot
  PYTEST_ADDOPTS="$PYTEST_ADDOPTS --deselect=$fatal $2" scripts/test --build-dir "$1" "${asan[@]}"
}

# test_with_tsan TEST_PROGRAM
test_with_tsan() {
  scripts/setup clang
  configure build-tsan "${clang[@]}" -DTENSORWELL_SANITIZE=thread -DTENSORWELL_BUILD_SERVICE=OFF \
    -DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_STATIC
  build build-tsan --target "$1"
  ctest --test-dir build-tsan --output-on-failure --no-tests=error -R "^$1\$"
}

# run_tidy FOLDER CMAKE_ARGUMENT... gives clang-tidy everything that such a build would compile.
run_tidy() {
  scripts/setup test clang cuda
  # With one vector target, clang-tidy reads each kernel once.
  configure "$@" "${asan[@]}" "${with_python[@]}" -DTENSORWELL_BUILD_BENCHMARKS=ON \
    -DTENSORWELL_BUILD_CUDA=ON -DCMAKE_CXX_FLAGS=-DHWY_COMPILE_ONLY_STATIC -DCMAKE_OPTIMIZE_DEPENDENCIES=ON
  ninja -C "$1" -t targets all | grep -oE '^[^/:][^:]*\.pb\.h' | xargs ninja -C "$1" --quiet

  our_units "$1" | xargs -d '\n' --max-args=1 --max-procs="$(nproc)" clang-tidy-22 -p "$1" --quiet \
    --config-file=.clang-tidy --extra-arg=-fno-caret-diagnostics
}

# our_units FOLDER prints what that build compiles that is a file of ours, or joins some. The rest is
# generated, or nanobind's.
our_units() {
  local unit ours
  ours=$(files '*.cc' | while read -r unit; do echo "$PWD/$unit"; done)
  grep -oP '"file": "\K[^"]+' "$1/compile_commands.json" | sort -u | while read -r unit; do
    if grep -Ff <(echo "$ours") - "$unit" <<<"$unit" >/dev/null; then echo "$unit"; fi
  done | grep . || fail "$1 compiles none of our files"
  # These belong to another project, so clang-tidy takes their flags from a neighbour.
  files 'tests/install/*.cc'
}

summary=()
running=

# run_steps SCRIPT PREFIX NAME... calls the function PREFIX_NAME for each, and the first that fails
# ends the script. The script should call `report` as it exits.
run_steps() {
  local step
  for step in "${@:3}"; do
    case $step in
      -h | --help) usage "$1" && exit ;;
      *) declare -F "$2_$step" >/dev/null || bad_usage "$step" ;;
    esac
  done
  for running in "${@:3}"; do
    say "Running $running"
    started=$SECONDS
    "$2_$running"
    record ok
    say "${summary[-1]}"
  done
  running=
}

record() { summary+=("$(printf '%-12s %-6s %5d s' "$running" "$1" $((SECONDS - started)))"); }

report() {
  if [[ -n $running ]]; then record FAILED; fi
  if ((${#summary[@]})); then printf '%s\n' '' "${summary[@]}" "$(printf '%-19s %5d s' total "$SECONDS")"; fi
}
