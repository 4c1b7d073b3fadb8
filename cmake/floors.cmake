# The floors of core/. Each is a folder whose files may include only those of their own floor and
# of the floors declared before it. Its sources, if it has any, are the target tensorwell_core_FLOOR.

# In a floor's CMakeLists.txt. PUBLIC_HEADERS are relative to core/, and are the ones installed.
#
#   tensorwell_floor(SOURCES a.cc b.cc PUBLIC_HEADERS a.h)
function(tensorwell_floor)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "SOURCES;PUBLIC_HEADERS")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME floor)
  set_property(GLOBAL APPEND PROPERTY TENSORWELL_FLOORS ${floor})
  set_property(GLOBAL APPEND PROPERTY TENSORWELL_PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
  if(PROJECT_IS_TOP_LEVEL)
    tensorwell_check_includes(${floor} ${arg_PUBLIC_HEADERS})
  endif()
  if(NOT arg_SOURCES)
    return()
  endif()

  set(target tensorwell_core_${floor})
  add_library(${target} OBJECT ${arg_SOURCES})
  tensorwell_target(${target})
  # Linking a floor brings the objects of those below it too, and no others.
  get_property(below GLOBAL PROPERTY TENSORWELL_FLOOR_OBJECTS)
  target_link_libraries(${target} PUBLIC tensorwell_core_settings INTERFACE ${below})
  set_property(GLOBAL APPEND PROPERTY TENSORWELL_FLOOR_OBJECTS $<TARGET_OBJECTS:${target}>)
  # These come after the caller's own flags, so the bytes do not depend on those.
  target_compile_options(${target} PRIVATE -fno-fast-math -ffp-contract=off)
  tensorwell_mark_kernels(${arg_SOURCES})
endfunction()

# Fails on an include from a higher floor, from outside core/, or of a private header by a public.
function(tensorwell_check_includes floor)
  set(core "${PROJECT_SOURCE_DIR}/core")
  get_property(floors GLOBAL PROPERTY TENSORWELL_FLOORS)
  get_property(public GLOBAL PROPERTY TENSORWELL_PUBLIC_HEADERS)
  list(JOIN floors "|" floors)
  file(GLOB_RECURSE files RELATIVE "${core}" "${core}/${floor}/*.h" "${core}/${floor}/*.c[cu]")
  foreach(file IN LISTS files ARGN)
    file(STRINGS "${core}/${file}" lines
      REGEX "^ *# *include *[<\"](tensorwell/|grpc|google/protobuf|\\.\\./)")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^[^<\"]*.(tensorwell/core/)?([^>\"]*).*" "\\2" header "${line}")
      if(header IN_LIST public)
        continue()
      elseif(NOT line MATCHES "tensorwell/core/(${floors})/" OR header MATCHES "\\.\\.")
        message(SEND_ERROR "core/${file} includes ${header}, which is not on or below its floor")
      elseif(file IN_LIST public)
        message(SEND_ERROR "core/${file} is installed, but includes ${header}, which is not")
      endif()
    endforeach()
  endforeach()
endfunction()

# Once every floor is declared: fails on anything in core/ that none of them has claimed.
function(tensorwell_check_nothing_is_loose)
  get_property(floors GLOBAL PROPERTY TENSORWELL_FLOORS)
  get_property(public GLOBAL PROPERTY TENSORWELL_PUBLIC_HEADERS)
  set(core "${PROJECT_SOURCE_DIR}/core")
  file(GLOB_RECURSE loose RELATIVE "${core}" "${core}/*.h" "${core}/*.cc")
  list(JOIN floors "|" floors)
  list(FILTER loose EXCLUDE REGEX "^(${floors})/")
  list(REMOVE_ITEM loose ${public})
  foreach(file IN LISTS loose)
    message(SEND_ERROR "core/${file} is on no floor; move it, or list it in PUBLIC_HEADERS")
  endforeach()
endfunction()
