add_library(tensorwell_fuzz_checks STATIC checks.cc)
tensorwell_target(tensorwell_fuzz_checks)
target_link_libraries(tensorwell_fuzz_checks PUBLIC tensorwell::core)

add_custom_target(fuzzers)

# Builds NAME_fuzzer.cc. Other arguments are libraries.
function(tensorwell_fuzzer name)
  add_executable(${name}_fuzzer ${name}_fuzzer.cc)
  tensorwell_target(${name}_fuzzer)
  target_link_libraries(${name}_fuzzer PRIVATE tensorwell_fuzz_checks ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name}_fuzzer)
endfunction()

tensorwell_fuzzer(address)
tensorwell_fuzzer(recipe)
tensorwell_fuzzer(slice)
tensorwell_fuzzer(file)
tensorwell_fuzzer(plan)
if(TENSORWELL_BUILD_SERVICE)
  tensorwell_fuzzer(request tensorwell::server)
  tensorwell_fuzzer(chunk tensorwell::client tensorwell::proto)
endif()
