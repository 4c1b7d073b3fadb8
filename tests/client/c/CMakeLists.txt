tensorwell_test(c_test SOURCES c_test.cc ../../support/heap.cc LIBRARIES tensorwell::c tensorwell::core)

# The examples are strict C99, and so is the header. test_c_library.py runs them.
tensorwell_copy_example(c.md guide_example.c)
add_executable(c_guide_example "${CMAKE_CURRENT_BINARY_DIR}/guide_example.c")
add_executable(c_example "${PROJECT_SOURCE_DIR}/examples/c/main.c")
foreach(example c_example c_guide_example)
  set_target_properties(${example} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${example} PRIVATE -Wall -Wextra -Wstrict-prototypes -pedantic-errors
    $<$<BOOL:${TENSORWELL_WERROR}>:-Werror>)
  target_link_libraries(${example} PRIVATE tensorwell::c)
  if(TENSORWELL_SANITIZE)
    # The library then needs the sanitizers' runtime for C++.
    set_target_properties(${example} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endforeach()
