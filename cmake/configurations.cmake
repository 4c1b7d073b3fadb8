# Instrumented builds: sanitizers, and coverage for the fuzzers.

set(TENSORWELL_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined or thread")

if(TENSORWELL_SANITIZE)
  add_compile_options(-fsanitize=${TENSORWELL_SANITIZE} -fno-sanitize-recover=all
    -fno-omit-frame-pointer -g1)
  # Optimising instrumented code doubles the time to compile it, and pays only where tests spend
  # their time. Less inlining also keeps reports readable.
  set(is_hot "$<BOOL:$<FILTER:$<TARGET_PROPERTY:NAME>,INCLUDE,^tensorwell_(core|scheduler)>>")
  add_compile_options("$<IF:${is_hot},-O1,-O0>")
  add_link_options(-fsanitize=${TENSORWELL_SANITIZE})
  add_compile_definitions(_GLIBCXX_ASSERTIONS)
endif()

# Finds the kernels among the sources: the files that include themselves, once for each vector
# target, and so cannot be joined to others in a unity build.
function(tensorwell_mark_kernels)
  foreach(source IN LISTS ARGN)
    file(STRINGS "${source}" dispatches REGEX "foreach_target\\.h")
    if(NOT dispatches)
      continue()
    endif()
    set_property(SOURCE "${source}" PROPERTY SKIP_UNITY_BUILD_INCLUSION ON)
    # They inline thousands of small functions. Checking every reference among them takes minutes
    # to compile, and AddressSanitizer sees a bad one anyway. They hardly branch on their input
    # either, so the fuzzers need no trace of them.
    if(TENSORWELL_SANITIZE)
      set_property(SOURCE "${source}" APPEND
        PROPERTY COMPILE_OPTIONS -fno-sanitize=null,alignment,object-size,vptr,pointer-overflow
        $<$<BOOL:${TENSORWELL_BUILD_FUZZERS}>:-fno-sanitize=fuzzer-no-link>)
    endif()
  endforeach()
endfunction()

if(TENSORWELL_BUILD_FUZZERS)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT TENSORWELL_SANITIZE)
    message(FATAL_ERROR "TENSORWELL_BUILD_FUZZERS needs Clang and a sanitizer: in a new folder, "
      "configure with -DCMAKE_CXX_COMPILER=clang++ -DTENSORWELL_SANITIZE=address,undefined")
  endif()
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
