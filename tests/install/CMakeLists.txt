# A user's project, which scripts/release-check copies out of the checkout and builds.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)

option(WITH_CLIENT "Also use tensorwell::client" OFF)
set(GIT_URL "" CACHE STRING "Fetch tensorwell from here, rather than find an installed one")
set(ONLY "" CACHE STRING "Use just this component: c, element or cuda")

add_executable(use_c main.c)  # A copy of examples/c/main.c.
target_link_libraries(use_c PRIVATE tensorwell::c)
if(ONLY STREQUAL "c")
  find_package(tensorwell 0.3 REQUIRED)
  return()
endif()

enable_language(CXX)
if(ONLY)
  find_package(tensorwell 0.1 REQUIRED COMPONENTS ${ONLY})
  add_executable(use_${ONLY} use_${ONLY}.cc)
  target_link_libraries(use_${ONLY} PRIVATE tensorwell::${ONLY})
  return()
endif()

if(GIT_URL)
  include(FetchContent)
  set(TENSORWELL_BUILD_SERVICE ${WITH_CLIENT} CACHE BOOL "")
  FetchContent_Declare(tensorwell GIT_REPOSITORY "${GIT_URL}" GIT_TAG "${GIT_TAG}")
  FetchContent_MakeAvailable(tensorwell)
elseif(WITH_CLIENT)
  find_package(tensorwell 0.1 REQUIRED COMPONENTS client)
else()
  find_package(tensorwell 0.1 REQUIRED)
endif()

add_executable(use_core use_core.cc)
target_link_libraries(use_core PRIVATE tensorwell::core)

if(WITH_CLIENT)
  add_executable(use_client use_client.cc)
  target_link_libraries(use_client PRIVATE tensorwell::client)
  add_subdirectory(released)  # A copy of tests/released.
endif()

if(NOT GIT_URL AND NOT WITH_CLIENT)
  # No installed header may need one that was left out, nor any of gRPC's.
  get_target_property(include_dirs tensorwell::core INTERFACE_INCLUDE_DIRECTORIES)
  list(GET include_dirs 0 include_dir)
  file(GLOB_RECURSE headers "${include_dir}/tensorwell/*.h")
  # These are parts of core/element/formulas.h, which includes them.
  list(FILTER headers EXCLUDE REGEX "-inl\\.h$")
  list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
  file(WRITE "${PROJECT_BINARY_DIR}/all_headers.cc" ${headers}
    "#if defined(GRPC_CPP_VERSION_MAJOR) || defined(GRPCPP_GRPCPP_H) || "
    "defined(GOOGLE_PROTOBUF_VERSION)\n#error A public header includes gRPC or Protobuf\n#endif\n")
  target_sources(use_core PRIVATE "${PROJECT_BINARY_DIR}/all_headers.cc")
endif()
