add_library(tensorwell_c SHARED tensorwell.cc)
add_library(tensorwell::c ALIAS tensorwell_c)
tensorwell_target(tensorwell_c)
target_link_libraries(tensorwell_c PRIVATE "$<BUILD_INTERFACE:tensorwell::core>")
set_target_properties(tensorwell_c PROPERTIES
  OUTPUT_NAME tensorwell
  # The ABI only grows, so this never changes.
  SOVERSION 1
  LIBRARY_OUTPUT_DIRECTORY "$<1:${PROJECT_BINARY_DIR}/lib>"
  INSTALL_RPATH_USE_LINK_PATH ON
  # A caller needs no C++, and sees only the one header.
  INTERFACE_COMPILE_FEATURES ""
  INTERFACE_INCLUDE_DIRECTORIES "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
# The C++ runtime leaks each time that it is unloaded.
target_link_options(tensorwell_c PRIVATE "$<$<PLATFORM_ID:Linux>:LINKER:-z,nodelete>")
tensorwell_export_only(tensorwell_c "tw_*")
