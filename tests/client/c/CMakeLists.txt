tensorwell_test(c_test SOURCES c_test.cc ../../support/heap.cc LIBRARIES tensorwell::c tensorwell::core)

# The example is strict C99, and so is the header. test_c_library.py runs it.
add_executable(c_example "${PROJECT_SOURCE_DIR}/examples/c/main.c")
set_target_properties(c_example PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(c_example PRIVATE -Wall -Wextra -Wstrict-prototypes -pedantic-errors
  $<$<BOOL:${TENSORWELL_WERROR}>:-Werror>)
target_link_libraries(c_example PRIVATE tensorwell::c)
