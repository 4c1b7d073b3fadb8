find_package(absl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)

add_library(tensorwell_core STATIC
  byte_count.cc
  call.cc
  call_parser.cc
  call_printer.cc
  chunks.cc
  dtype.cc
  generator.cc
  machine.cc
  number.cc
  recipe.cc
  scalar.cc
  sha256.cc
  shape.cc
  slice.cc
  spec.cc
  status.cc
  tensor.cc
  window.cc
  internal/arguments.cc
  internal/cgroup.cc
  internal/compile.cc
  internal/fill_sequence.cc
  internal/fill_tiles.cc
  internal/float_environment.cc
  internal/layout.cc
  internal/small_float.cc
  internal/text.cc
)
add_library(tensorwell::core ALIAS tensorwell_core)
tensorwell_target(tensorwell_core)
add_subdirectory(engines)
add_subdirectory(math)
add_subdirectory(samplers)
add_subdirectory(profiles)
add_subdirectory(files)
add_subdirectory(datasets)
add_subdirectory(testing)

target_link_libraries(tensorwell_core
  PUBLIC absl::int128 absl::status absl::statusor absl::str_format absl::strings
  PRIVATE absl::cleanup absl::function_ref absl::inlined_vector
    hwy::hwy nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)

# These come after the caller's own flags, so the bytes do not depend on those.
target_compile_options(tensorwell_core PRIVATE -fno-fast-math -ffp-contract=off)

# AVX-512, AVX2, SSE4, NEON and the portable fallback are enough. SVE allows no arrays of vectors.
set(unused_targets HWY_SSSE3 HWY_AVX3_DL HWY_SVE HWY_SVE2 HWY_SVE_256 HWY_SVE2_128)
if(hwy_VERSION VERSION_GREATER_EQUAL 1.0.5)
  list(APPEND unused_targets HWY_AVX3_ZEN4 HWY_AVX3_SPR)
endif()
if(hwy_VERSION VERSION_GREATER_EQUAL 1.2.0)
  list(APPEND unused_targets HWY_NEON_BF16)
endif()
if(hwy_VERSION VERSION_GREATER_EQUAL 1.3.0)
  list(APPEND unused_targets HWY_AVX10_2)
endif()
list(JOIN unused_targets "|" unused_targets)
target_compile_definitions(tensorwell_core PRIVATE
  "HWY_DISABLED_TARGETS=(${unused_targets})" "TENSORWELL_VERSION=\"${PROJECT_VERSION}\"")
