# Preloaded by test_failing_close.py, ahead of any sanitizer's runtime.
add_library(failing_close MODULE failing_close.cc)
tensorwell_target(failing_close)
set_target_properties(failing_close PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
target_compile_options(failing_close PRIVATE -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(failing_close PRIVATE -fno-sanitize=all)
