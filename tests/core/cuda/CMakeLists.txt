tensorwell_test(device_test SOURCES fill_on_host.cc fill_test.cc host_device.cc kernel_test.cc
  LIBRARIES tensorwell::core $<TARGET_OBJECTS:tensorwell_core_cuda>)
add_dependencies(device_test tensorwell_core_cuda)

if(TENSORWELL_BUILD_CUDA)
  tensorwell_test(no_device_test SOURCES no_device_test.cc LIBRARIES tensorwell::cuda)
  set_property(TEST no_device_test APPEND PROPERTY ENVIRONMENT CUDA_VISIBLE_DEVICES=-1)
  tensorwell_gpu_test(device_gpu_test SOURCES fill_on_gpu.cc kernel_test.cc
    LIBRARIES tensorwell::cuda)
endif()
