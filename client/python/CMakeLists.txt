# Lays out an importable package in BUILD/python.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
# nanobind uses the stable ABI, from Python 3.12 on, only if this target exists. CMake 3.25 cannot
# look for it, and outside Windows it is the same as the other.
if(NOT TARGET Python::SABIModule)
  add_library(Python::SABIModule ALIAS Python::Module)
endif()
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_hint OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind 3 CONFIG QUIET HINTS "${nanobind_hint}")
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "${Python_EXECUTABLE} has no nanobind 3. Install it with pip, or name "
    "another interpreter with -DPython_EXECUTABLE.")
endif()

set(package_dir "${PROJECT_BINARY_DIR}/python/tensorwell")
file(MAKE_DIRECTORY "${package_dir}")
# The package is made of links to its sources. A link whose source has moved is removed.
file(GLOB linked_files "${package_dir}/*")
foreach(link IN LISTS linked_files)
  if(NOT EXISTS "${link}")
    file(REMOVE "${link}")
  endif()
endforeach()
file(GLOB package_files CONFIGURE_DEPENDS tensorwell/*.py tensorwell/*.pyi tensorwell/py.typed)
file(GLOB subpackages CONFIGURE_DEPENDS tensorwell/*/__init__.py)
list(TRANSFORM subpackages REPLACE "/__init__\\.py$" "")
foreach(source IN LISTS package_files subpackages)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK "${source}" "${package_dir}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/pytest_tensorwell"
  "${PROJECT_BINARY_DIR}/python/pytest_tensorwell" SYMBOLIC)
# The C interface lies where a wheel has it.
file(MAKE_DIRECTORY "${package_dir}/include")
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/client/c/tensorwell.h" "${package_dir}/include/tensorwell.h" SYMBOLIC)
file(CREATE_LINK "${PROJECT_SOURCE_DIR}/proto/tensorwell" "${package_dir}/include/tensorwell" SYMBOLIC)
file(CREATE_LINK "${PROJECT_BINARY_DIR}/lib" "${package_dir}/lib" SYMBOLIC)

if(TENSORWELL_SANITIZE)
  set(readable_reports NOSTRIP)
endif()
# Optimised for size, as nanobind would have it, making a Tensor takes a sixth longer.
nanobind_add_module(tensorwell_python
  STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE PROTECT_STACK ${readable_reports}
  native/arrow.cc
  native/cuda.cc
  native/datasets.cc
  native/exit_guard.cc
  native/fields.cc
  native/generator.cc
  native/module.cc
  native/operands.cc
  native/plans.cc
  native/remote.cc
  native/stats.cc
  native/stores.cc
  native/support.cc
  $<TARGET_OBJECTS:tensorwell_client_protocol>
)
tensorwell_target(tensorwell_python)
target_link_libraries(tensorwell_python PRIVATE tensorwell::core)
tensorwell_add_checksum(tensorwell_python)
if(TARGET tensorwell::cuda)
  target_link_libraries(tensorwell_python PRIVATE tensorwell::cuda)
  set_source_files_properties(native/cuda.cc PROPERTIES COMPILE_DEFINITIONS TENSORWELL_WITH_CUDA)
endif()
set_target_properties(tensorwell_python PROPERTIES
  OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY "$<1:${package_dir}>"
  INSTALL_RPATH_USE_LINK_PATH ON)
tensorwell_export_only(tensorwell_python "PyInit_*")
add_dependencies(tensorwell_python tensorwell_c)
