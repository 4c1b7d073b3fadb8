find_package(absl CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)

# What every floor is built with.
set(public_libraries absl::int128 absl::status absl::statusor absl::str_format absl::strings)
set(private_libraries absl::cleanup absl::function_ref absl::inlined_vector
  hwy::hwy hwy::hwy_contrib nlohmann_json::nlohmann_json OpenSSL::Crypto Threads::Threads)
add_library(tensorwell_core_settings INTERFACE)
target_link_libraries(tensorwell_core_settings INTERFACE ${public_libraries} ${private_libraries})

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
target_compile_definitions(tensorwell_core_settings INTERFACE
  "HWY_DISABLED_TARGETS=(${unused_targets})")

add_library(tensorwell_core STATIC)
add_library(tensorwell::core ALIAS tensorwell_core)
tensorwell_target(tensorwell_core)
target_link_libraries(tensorwell_core PUBLIC ${public_libraries} PRIVATE ${private_libraries})

# From the bottom up. docs/development.md says what each holds.
foreach(floor base dtypes spec element kernel engines operands distributions steps recipes profiles
    read testing files plans datasets)
  add_subdirectory(${floor})
endforeach()
get_property(core_objects GLOBAL PROPERTY TENSORWELL_FLOOR_OBJECTS)
target_sources(tensorwell_core PRIVATE ${core_objects})
# The top floor is a library of its own.
add_subdirectory(cuda)
tensorwell_check_part(core)
