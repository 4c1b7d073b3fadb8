add_library(element_bytes OBJECT bytes_test.cc)
tensorwell_target(element_bytes)
target_link_libraries(element_bytes PUBLIC tensorwell::core GTest::gtest)
target_compile_options(element_bytes PRIVATE -O0)

# Each set of flags has a program of its own, since a linker keeps one copy of an inline function.
tensorwell_test(element_test SOURCES calls_test.cc make_on_host.cc LIBRARIES element_bytes)

if(NOT TENSORWELL_SANITIZE)
  tensorwell_test(element_fused_test SOURCES make_on_host.cc LIBRARIES element_bytes)
  target_compile_options(element_fused_test PRIVATE -O3 -ffp-contract=fast
    $<$<NOT:$<BOOL:${CMAKE_CROSSCOMPILING}>>:-march=native>)
endif()

if(TENSORWELL_BUILD_CUDA)
  foreach(name element_gpu_test element_fast_math_gpu_test)
    tensorwell_gpu_test(${name} SOURCES make_on_gpu.cu plain_on_gpu.cu LIBRARIES element_bytes)
  endforeach()
  target_compile_options(element_fast_math_gpu_test PRIVATE --use_fast_math)
endif()
