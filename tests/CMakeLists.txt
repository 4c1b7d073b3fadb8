find_package(GTest REQUIRED)

# One executable, and one CTest test, for a folder's sources:
#   tensorwell_test(core_test SOURCES a_test.cc b_test.cc LIBRARIES tensorwell::core)
# TENSORWELL_TEST_DATA names tests/data, and TENSORWELL_BIN_DIR the folder of the built programs.
function(tensorwell_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${arg_SOURCES})
  tensorwell_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} GTest::gmock GTest::gtest_main)
  # Tests spend their time in the library, and compile in half the time this way.
  target_compile_options(${name} PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT
    "TENSORWELL_TEST_DATA=${PROJECT_SOURCE_DIR}/tests/data;TENSORWELL_BIN_DIR=${PROJECT_BINARY_DIR}/bin")
endfunction()

# The same for tests that need a GPU. Only the target gpu_programs builds them; scripts/gpu-check
# runs them.
add_custom_target(gpu_programs)
function(tensorwell_gpu_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name} EXCLUDE_FROM_ALL ${arg_SOURCES})
  tensorwell_target(${name})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} CUDA::cudart_static GTest::gtest_main)
  add_dependencies(gpu_programs ${name})
endfunction()

add_subdirectory(support)
add_subdirectory(core)
add_subdirectory(core/cuda)
add_subdirectory(core/element)
add_subdirectory(core/profiles)
add_subdirectory(core/files)
add_subdirectory(core/plans)
add_subdirectory(core/datasets)
add_subdirectory(core/testing)
add_subdirectory(released)
if(TENSORWELL_BUILD_SERVICE)
  add_subdirectory(proto)
  add_subdirectory(client)
  add_subdirectory(client/cli)
endif()
# The scheduler's tests need no gRPC.
add_subdirectory(server)
if(TENSORWELL_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
if(TENSORWELL_BUILD_FUZZERS)
  add_subdirectory(fuzz)
endif()
