# BUILD/sanitized is a virtual environment with the packages of Python_EXECUTABLE, whose
# interpreter can load the instrumented module. scripts/test uses it where it finds it.
set(environment "${PROJECT_BINARY_DIR}/sanitized")
if(NOT TENSORWELL_BUILD_PYTHON OR NOT TENSORWELL_SANITIZE)
  file(REMOVE "${environment}/bin/python")
  return()
endif()

find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
add_executable(sanitized_python sanitized_python.cc)
tensorwell_target(sanitized_python)
target_link_libraries(sanitized_python PRIVATE Python::Python)
# AddressSanitizer can follow an exception only if the C++ library is there from the start.
target_link_options(sanitized_python PRIVATE LINKER:--no-as-needed)
set_target_properties(sanitized_python PROPERTIES
  OUTPUT_NAME python RUNTIME_OUTPUT_DIRECTORY "${environment}/bin")

file(REAL_PATH "${Python_EXECUTABLE}" interpreter)
cmake_path(GET interpreter PARENT_PATH home)
file(WRITE "${environment}/pyvenv.cfg" "home = ${home}\ninclude-system-site-packages = false\n")
file(WRITE
  "${environment}/lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/outer.pth"
  "import site; site.addsitedir(r'${Python_SITELIB}')\n")
