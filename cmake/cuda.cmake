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

if(DEFINED CMAKE_CUDA_ARCHITECTURES OR DEFINED ENV{CUDAARCHS})
  enable_language(CUDA)
else()
  # The kernels use nothing of newer GPUs, so one PTX is made and then assembled for each, which
  # halves the time. CMake has no way to say that. Any other GPU compiles the PTX on first use.
  set(CMAKE_CUDA_ARCHITECTURES OFF)
  enable_language(CUDA)
  execute_process(COMMAND "${CMAKE_CUDA_COMPILER}" --list-gpu-code
    OUTPUT_VARIABLE nvcc_codes COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "sm_(75|80|90|100|120)" gpu_codes "${nvcc_codes}")
  list(GET gpu_codes 0 oldest_code)
  string(REPLACE sm_ compute_ ptx_code ${oldest_code})
  list(JOIN gpu_codes "," gpu_codes)
  string(APPEND CMAKE_CUDA_FLAGS " -arch=${ptx_code} -code=${gpu_codes},${ptx_code}")
endif()
find_package(CUDAToolkit 12 REQUIRED)
# CMake learnt nvcc's flag for C++20 only in 3.25.2.
add_compile_options($<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
if(NOT DEFINED CMAKE_CUDA_COMPILER_LAUNCHER)
  set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
endif()
