# What every target of the project shares.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")

  # The base directory lets checkouts in different places share one cache.
  find_program(TENSORWELL_CCACHE ccache)
  if(TENSORWELL_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER
      "${CMAKE_COMMAND}" -E env "CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}" "${TENSORWELL_CCACHE}")
  endif()
endif()

# Reading headers is most of the cost of compiling, so each target's files are compiled as one.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
endif()

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# gRPC's package asks for this. Before glibc 2.34, it would otherwise reach the core only when CMake
# runs a second time, and everything would be compiled again.
set(THREADS_PREFER_PTHREAD_FLAG ON)

# Includes read "tensorwell/core/spec.h" in the tree, as they do once installed.
set(TENSORWELL_INCLUDE_DIR "${PROJECT_BINARY_DIR}/include")
file(MAKE_DIRECTORY "${TENSORWELL_INCLUDE_DIR}/tensorwell")
foreach(folder core proto server client tests)
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/${folder}"
    "${TENSORWELL_INCLUDE_DIR}/tensorwell/${folder}" SYMBOLIC)
endforeach()

# Gives a target the project's language level, include path and warnings.
function(tensorwell_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${TENSORWELL_INCLUDE_DIR}>")
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-Wshadow;-Wnon-virtual-dtor>")
  if(TENSORWELL_WERROR)
    target_compile_options(${target} PRIVATE
      $<IF:$<COMPILE_LANGUAGE:CUDA>,--Werror=all-warnings,-Werror>)
  endif()
  # GCC 12 warns falsely inside std::string and std::optional (its bugs 105329 and 80635), and
  # takes a unity build's files for headers.
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-restrict;-Wno-maybe-uninitialized;-Wno-subobject-linkage>")
endfunction()

# Hides every symbol of a shared library but those that match PATTERN. A process may hold other
# copies of Abseil, Highway or the C++ library, in TensorFlow for one, and neither may use the other's.
function(tensorwell_export_only target pattern)
  set(list "${CMAKE_CURRENT_BINARY_DIR}/${target}.exports")
  if(APPLE)
    file(CONFIGURE OUTPUT "${list}" CONTENT "_${pattern}\n")
    target_link_options(${target} PRIVATE "LINKER:-exported_symbols_list,${list}")
  else()
    file(CONFIGURE OUTPUT "${list}" CONTENT "{ global: ${pattern}; local: *; };\n")
    target_link_options(${target} PRIVATE "LINKER:--version-script=${list}")
  endif()
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS "${list}")
endfunction()

# Compiles the wire's checksum into a target. It needs only xxHash's header, and no gRPC.
function(tensorwell_add_checksum target)
  find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
  target_include_directories(${target} SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")
  set(sources "${PROJECT_SOURCE_DIR}/proto/checksum.cc")
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    set(stem "${PROJECT_SOURCE_DIR}/proto/checksum")
    list(APPEND sources "${stem}_avx2.cc" "${stem}_avx512.cc")
    set_source_files_properties("${stem}_avx2.cc" PROPERTIES COMPILE_OPTIONS -mavx2)
    # GCC 12 warns falsely inside its own intrinsics (its bug 105593).
    set_source_files_properties("${stem}_avx512.cc" PROPERTIES COMPILE_OPTIONS "-mavx512f;-Wno-uninitialized")
  endif()
  set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_sources(${target} PRIVATE ${sources})
endfunction()
