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
