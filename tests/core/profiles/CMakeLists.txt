find_package(nlohmann_json CONFIG REQUIRED)

tensorwell_test(profiles_test
  SOURCES internals_test.cc profiles_test.cc reference_test.cc successive_test.cc
  LIBRARIES tensorwell::core nlohmann_json::nlohmann_json)
# The tests' own arithmetic is a reference for exact recipes.
target_compile_options(profiles_test PRIVATE -fno-fast-math -ffp-contract=off)
