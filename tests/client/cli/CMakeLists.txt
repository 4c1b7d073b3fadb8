# Preloaded by test_failing_close.py and test_mounts.py, ahead of any sanitizer's runtime.
foreach(library failing_close strict_mount)
  add_library(${library} MODULE ${library}.cc)
  tensorwell_target(${library})
  set_target_properties(${library} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
  target_compile_options(${library} PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
  target_link_options(${library} PRIVATE -fno-sanitize=all)
endforeach()
