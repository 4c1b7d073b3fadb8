# Looks for nvcc, and prepares for tensorwell::cuda if it is wanted.

# A larger project must ask for it, and turn the language on at its own top level.
if(NOT DEFINED TENSORWELL_BUILD_CUDA AND PROJECT_IS_TOP_LEVEL AND NOT CMAKE_CROSSCOMPILING
    AND NOT TENSORWELL_SANITIZE)
  include(CheckLanguage)
  check_language(CUDA)
endif()
set(nvcc_will_do OFF)
if(CMAKE_CUDA_COMPILER AND PROJECT_IS_TOP_LEVEL)
  # C++20 came with CUDA 12.
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --version OUTPUT_VARIABLE nvcc_version ERROR_QUIET)
  if(nvcc_version MATCHES "release ([0-9]+)" AND CMAKE_MATCH_1 GREATER_EQUAL 12)
    set(nvcc_will_do ON)
  endif()
endif()
option(TENSORWELL_BUILD_CUDA "Build tensorwell::cuda, which needs nvcc 12 or later" ${nvcc_will_do})
if(NOT TENSORWELL_BUILD_CUDA)
  return()
endif()

# Newer GPUs compile the last one's PTX when they first use it.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)
endif()
enable_language(CUDA)
find_package(CUDAToolkit 12 REQUIRED)
# CMake learnt nvcc's flag for C++20 only in 3.25.2.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
if(NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
