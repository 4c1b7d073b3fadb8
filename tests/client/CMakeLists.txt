# The examples in docs/guide/cpp.md are compiled as they stand there, and run by cli/test_docs.py.
foreach(example core operand client)
  tensorwell_copy_example(cpp.md ${example}_example.cc)
  add_executable(${example}_example "${CMAKE_CURRENT_BINARY_DIR}/${example}_example.cc")
  tensorwell_target(${example}_example)
  target_link_libraries(${example}_example PRIVATE tensorwell::$<IF:$<STREQUAL:${example},client>,client,core>)
  target_compile_options(${example}_example PRIVATE -O0)
endforeach()

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
tensorwell_test(client_test
  SOURCES batch_test.cc client_test.cc contract_test.cc exit_test.cc failover_test.cc
    internals_test.cc timeout_test.cc
  LIBRARIES tensorwell::client OpenSSL::Crypto)
add_dependencies(client_test tensorwell-server)

tensorwell_test(supervisor_test SOURCES supervisor_test.cc LIBRARIES tensorwell::client)

# Preloaded by the tests beside them, ahead of any sanitizer's runtime.
foreach(source cli/failing_close.cc cli/strict_mount.cc faults/slow_locks.cc)
  cmake_path(GET source STEM library)
  add_library(${library} MODULE ${source})
  tensorwell_target(${library})
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  target_compile_options(${library} PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
  target_link_options(${library} PRIVATE -fno-sanitize=all)
  target_link_libraries(${library} PRIVATE ${CMAKE_DL_LIBS})
endforeach()
