find_package(nlohmann_json CONFIG REQUIRED)

# On its own, so that it is quick to build for another CPU.
tensorwell_test(golden_test SOURCES golden_test.cc LIBRARIES tensorwell::core)

# It links only while parsing and printing need no floor above their own.
tensorwell_test(text_test SOURCES address_test.cc expression_test.cc text_test.cc
  LIBRARIES tensorwell_core_recipes)

tensorwell_test(core_test
  SOURCES cancellation_test.cc generator_test.cc growth_test.cc index_test.cc kernels_test.cc
    laws_test.cc machine_test.cc
  LIBRARIES tensorwell::core nlohmann_json::nlohmann_json)

# Elsewhere, kernels_test.cc has only Random123's stored answers.
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h)
if(RANDOM123_INCLUDE_DIR AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  tensorwell_test(random123_test SOURCES random123_test.cc LIBRARIES tensorwell::core)
  target_include_directories(random123_test SYSTEM PRIVATE "${RANDOM123_INCLUDE_DIR}")
  target_compile_options(random123_test PRIVATE -maes)
  # A precompiled header hides the macro that Random123 would go by.
  target_compile_definitions(random123_test PRIVATE R123_USE_AES_NI=1)
endif()

tensorwell_test(rows_test SOURCES operands_test.cc rows_test.cc LIBRARIES tensorwell::core)

# On its own, as it replaces `new`.
tensorwell_test(cost_test SOURCES cost_test.cc ../support/heap.cc LIBRARIES tensorwell::core)
