# What `cmake --install` installs, and the Debian package of the same files.
#
# Components: `programs` (tensorwell and tensorwell-server) and `development` (libraries, public
# headers, the service's definition, and the packages for CMake and pkg-config). A wheel takes
# `python`.

option(TENSORWELL_INSTALL "Add the rules that install tensorwell" ${PROJECT_IS_TOP_LEVEL})
if(NOT TENSORWELL_INSTALL)
  # A larger project builds it only if it links it, since its Abseil may not suit a shared library.
  set_target_properties(tensorwell_c PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

# Installs what other languages use: the C interface, and the .proto files.
function(tensorwell_install_interfaces component libdir includedir)
  # The file names no prefix, so that the installed tree can move.
  foreach(folder libdir includedir)
    cmake_path(ABSOLUTE_PATH ${folder} BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}" OUTPUT_VARIABLE full_${folder})
  endforeach()
  file(RELATIVE_PATH includedir_from_libdir "${full_libdir}" "${full_includedir}")
  configure_file(client/c/tensorwell.pc.in tensorwell.pc @ONLY)
  install(FILES "${PROJECT_BINARY_DIR}/tensorwell.pc" DESTINATION "${libdir}/pkgconfig" COMPONENT ${component})
  install(TARGETS tensorwell_c EXPORT tensorwell-c-targets
    LIBRARY DESTINATION "${libdir}" COMPONENT ${component}
    INCLUDES DESTINATION "${includedir}")
  install(FILES client/c/tensorwell.h DESTINATION "${includedir}" COMPONENT ${component})
  install(DIRECTORY proto/tensorwell DESTINATION "${includedir}" COMPONENT ${component})
endfunction()

if(SKBUILD)
  install(TARGETS tensorwell_python LIBRARY DESTINATION tensorwell COMPONENT python)
  tensorwell_install_interfaces(python tensorwell/lib tensorwell/include)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/tensorwell")

tensorwell_install_interfaces(development "${CMAKE_INSTALL_LIBDIR}" "${CMAKE_INSTALL_INCLUDEDIR}")
set_target_properties(tensorwell_c PROPERTIES EXPORT_NAME c)
install(EXPORT tensorwell-c-targets NAMESPACE tensorwell:: DESTINATION "${package_dir}" COMPONENT development)

# Installs tensorwell_NAME as tensorwell::NAME. Each has its own file of targets, so that a project
# can load the core where there is no gRPC.
function(tensorwell_install_library name)
  # A header-only dependency is compiled in, and a user's machine need not have it.
  get_target_property(libraries tensorwell_${name} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(FILTER libraries EXCLUDE REGEX "nlohmann_json")
    set_target_properties(tensorwell_${name} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
  set_target_properties(tensorwell_${name} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS tensorwell_${name} EXPORT tensorwell-${name}-targets
    ARCHIVE COMPONENT development
    INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT tensorwell-${name}-targets NAMESPACE tensorwell::
    DESTINATION "${package_dir}" COMPONENT development)
endfunction()

# Installs FOLDER's headers, each at the path by which it is included.
function(tensorwell_install_headers folder)
  foreach(header IN LISTS ARGN)
    cmake_path(GET header PARENT_PATH inside)
    install(FILES "${folder}/${header}" COMPONENT development
      DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/tensorwell/${folder}/${inside}")
  endforeach()
endfunction()

tensorwell_install_library(element)
tensorwell_install_library(core)
if(TARGET tensorwell_cuda)
  tensorwell_install_library(cuda)
endif()
get_property(core_headers GLOBAL PROPERTY TENSORWELL_PUBLIC_HEADERS)
tensorwell_install_headers(core ${core_headers})
if(TARGET tensorwell_client)
  tensorwell_install_library(proto)
  tensorwell_install_library(client)
  tensorwell_install_headers(client client.h options.h)
endif()

foreach(program tensorwell_cli tensorwell-server)
  if(TARGET ${program})
    # Libraries outside the system's folders, such as conda's, are then still found.
    set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${program} RUNTIME COMPONENT programs)
  endif()
endforeach()

configure_package_config_file(cmake/tensorwell-config.cmake.in tensorwell-config.cmake
  INSTALL_DESTINATION "${package_dir}" NO_SET_AND_CHECK_MACRO NO_CHECK_REQUIRED_COMPONENTS_MACRO)
# Programs keep working with later releases, so 0.3 also satisfies a request for 0.1.
write_basic_package_version_file(tensorwell-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES "${PROJECT_BINARY_DIR}/tensorwell-config.cmake"
  "${PROJECT_BINARY_DIR}/tensorwell-config-version.cmake"
  DESTINATION "${package_dir}" COMPONENT development)
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/tensorwell" RENAME copyright
  COMPONENT development)

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR DEB)
  set(CPACK_PACKAGE_CONTACT "tensorwell maintainers")
  set(CPACK_PACKAGE_VENDOR tensorwell)
  set(CPACK_PACKAGE_DESCRIPTION "Turns a small spec into a tensor of any size, with the same bytes \
on every\nmachine. Holds the command, the server, and the libraries for C and C++.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  # The programs depend on what they link. Building against the libraries takes the rest.
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)  # This also has the package run ldconfig.
  set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libabsl-dev, libhwy-dev, libssl-dev")
  if(TARGET tensorwell_client)
    string(APPEND CPACK_DEBIAN_PACKAGE_RECOMMENDS
      ", libgrpc++-dev, libprotobuf-dev, protobuf-compiler-grpc")
  endif()
  include(CPack)
endif()
