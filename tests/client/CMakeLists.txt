# The examples in docs/guide/cpp.md are compiled as they stand there, and run by cli/test_docs.py.
set(manual "${PROJECT_SOURCE_DIR}/docs/guide/cpp.md")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${manual}")
file(READ "${manual}" text)
foreach(example core operand client)
  if(NOT text MATCHES "```cpp\n(// ${example}_example.cc[^`]*)```")
    message(FATAL_ERROR "${manual} has no ${example}_example.cc")
  endif()
  set(code "${CMAKE_MATCH_1}")
  file(CONFIGURE OUTPUT ${example}_example.cc CONTENT "@code@" @ONLY)
  add_executable(${example}_example "${CMAKE_CURRENT_BINARY_DIR}/${example}_example.cc")
  tensorwell_target(${example}_example)
  target_link_libraries(${example}_example PRIVATE tensorwell::$<IF:$<STREQUAL:${example},client>,client,core>)
  target_compile_options(${example}_example PRIVATE -O0)
endforeach()

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
tensorwell_test(client_test
  SOURCES batch_test.cc client_test.cc contract_test.cc exit_test.cc failover_test.cc
    internals_test.cc
  LIBRARIES tensorwell::client OpenSSL::Crypto)
add_dependencies(client_test tensorwell-server)

tensorwell_test(supervisor_test SOURCES supervisor_test.cc LIBRARIES tensorwell::client)
