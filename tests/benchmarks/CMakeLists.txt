# The programs behind scripts/benchmark and scripts/check-randomness. None is installed, or a test.
add_custom_target(benchmarks)

function(tensorwell_benchmark name)
  add_executable(${name} ${ARGN})
  tensorwell_target(${name})
  target_link_libraries(${name} PRIVATE tensorwell::core)
  add_dependencies(benchmarks ${name})
endfunction()

tensorwell_benchmark(randomness-feeder randomness_feeder.cc)
tensorwell_benchmark(benchmark-kernels kernels.cc limits.cc)

tensorwell_benchmark(benchmark-peers compiled_peers.cc)
target_compile_options(benchmark-peers PRIVATE -O3 -march=native)
target_compile_definitions(benchmark-peers PRIVATE
  "TENSORWELL_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
if(RANDOM123_INCLUDE_DIR)
  target_include_directories(benchmark-peers SYSTEM PRIVATE "${RANDOM123_INCLUDE_DIR}")
  target_compile_definitions(benchmark-peers PRIVATE TENSORWELL_HAVE_RANDOM123)
endif()

if(TARGET tensorwell::server AND TARGET tensorwell::client)
  tensorwell_benchmark(benchmark-wire wire.cc)
  target_link_libraries(benchmark-wire PRIVATE tensorwell::client tensorwell::server)
  tensorwell_benchmark(benchmark-costs costs.cc)
  target_link_libraries(benchmark-costs PRIVATE tensorwell::server)
  add_dependencies(benchmarks tensorwell-server tensorwell_cli)
endif()
