add_library(host_device STATIC host_device.cc $<TARGET_OBJECTS:tensorwell_core_cuda>)
tensorwell_target(host_device)
target_link_libraries(host_device PUBLIC tensorwell::core)
target_compile_options(host_device PRIVATE -O0)

tensorwell_test(device_test SOURCES fill_on_host.cc fill_test.cc kernel_test.cc
  LIBRARIES host_device)

if(TENSORWELL_BUILD_CUDA)
  find_package(absl CONFIG REQUIRED)
  # It has the driver's name, so the library finds it already loaded.
  add_library(fake_cuda SHARED fake_cuda.cc)
  tensorwell_target(fake_cuda)
  target_include_directories(fake_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  tensorwell_test(cuda_runtime_test
    SOURCES runtime_test.cc ../../../core/cuda/context.cc ../../../core/cuda/runtime.cc
    LIBRARIES fake_cuda host_device absl::cleanup ${CMAKE_DL_LIBS})

  tensorwell_test(no_device_test SOURCES no_device_test.cc LIBRARIES tensorwell::cuda)
  set_property(TEST no_device_test APPEND PROPERTY ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
  tensorwell_gpu_test(device_gpu_test SOURCES fill_on_gpu.cc kernel_test.cc
    LIBRARIES tensorwell::cuda)
endif()
