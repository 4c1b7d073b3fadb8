# These need no CUDA, so that they are tested everywhere.
tensorwell_floor(
  SOURCES
    fill.cc
    planning.cc
  PUBLIC_HEADERS
    cuda.h
)
set_target_properties(tensorwell_core_cuda PROPERTIES EXCLUDE_FROM_ALL ON)

if(NOT TENSORWELL_BUILD_CUDA)
  return()
endif()

add_library(tensorwell_cuda STATIC context.cc launch.cu runtime.cc
  $<TARGET_OBJECTS:tensorwell_core_cuda>)
add_library(tensorwell::cuda ALIAS tensorwell_cuda)
tensorwell_target(tensorwell_cuda)
# The static runtime looks for the driver only when it is called, so programs start without one.
target_link_libraries(tensorwell_cuda PUBLIC tensorwell::core
  PRIVATE absl::cleanup CUDA::cudart_static ${CMAKE_DL_LIBS})
