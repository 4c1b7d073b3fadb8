cmake_minimum_required(VERSION 3.25)
project(tensorwell VERSION 0.3.0 LANGUAGES C CXX
  DESCRIPTION "Deterministic random tensors, in-process or over gRPC")

option(TENSORWELL_BUILD_SERVICE "Build the server, client and command, which need gRPC" ON)
option(TENSORWELL_BUILD_PYTHON "Build the Python package's native module" OFF)
option(TENSORWELL_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TENSORWELL_BUILD_FUZZERS "Build the libFuzzer targets, which need Clang" OFF)
option(TENSORWELL_WERROR "Treat compiler warnings as errors" OFF)
if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests" ON)
endif()

include(cmake/targets.cmake)
include(cmake/configurations.cmake)
include(cmake/cuda.cmake)
include(cmake/floors.cmake)

add_subdirectory(core)

# The floors of server/, from the bottom up.
tensorwell_check_floor(server FOLDER scheduler)
foreach(floor telemetry net admission rpc)
  tensorwell_check_floor(server FOLDER ${floor} GRPC)
endforeach()
tensorwell_check_floor(server FILES *.h *.cc)
tensorwell_check_part(server MAX_MODULES 19)

# The floors of client/. Python's module is built from those below grpc/, and so needs no gRPC.
tensorwell_check_floor(client FOLDER c)
tensorwell_check_floor(client PUBLIC_HEADERS options.h)
tensorwell_check_floor(client FOLDER protocol
  USES tensorwell/proto/bad_element.h tensorwell/proto/checksum.h tensorwell/proto/elision.h)
tensorwell_check_floor(client FOLDER driver)
tensorwell_check_floor(client FOLDER python)
tensorwell_check_floor(client PUBLIC_HEADERS client.h FILES *.cc)
tensorwell_check_floor(client FOLDER grpc GRPC)
tensorwell_check_floor(client FOLDER cli GRPC)
tensorwell_check_part(client MAX_MODULES 19)

# It needs no gRPC, so its tests run even in a build without the service.
add_subdirectory(server/scheduler EXCLUDE_FROM_ALL)
add_subdirectory(client/protocol EXCLUDE_FROM_ALL)
add_subdirectory(client/c)
if(TENSORWELL_BUILD_SERVICE)
  add_subdirectory(proto)
  add_subdirectory(server)
  add_subdirectory(client)
  add_subdirectory(client/cli)
endif()
if(TENSORWELL_BUILD_PYTHON)
  add_subdirectory(client/python)
endif()
include(cmake/install.cmake)

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
