# Each of core/, server/ and client/ is built in floors. A floor's files may include only those of
# their own floor, of the floors declared before it, and of core/. Configuring fails otherwise.

# Declares the next floor of PART, and checks its includes. Paths are relative to PART.
#
#   tensorwell_check_floor(server FOLDER net GRPC)
#
# FOLDER          The floor holds this folder, with its subfolders.
# FILES           It holds the files that match these patterns, unless a lower floor does.
# PUBLIC_HEADERS  It holds these installed headers, which may include only installed ones.
# GRPC            It may use gRPC, Protobuf and proto/.
# USES            It may also include these headers of other parts, spelt as in an #include.
function(tensorwell_check_floor part)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GRPC" "FOLDER" "FILES;PUBLIC_HEADERS;USES")
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  set(root "${PROJECT_SOURCE_DIR}/${part}")
  set(files "")
  if(arg_FOLDER)
    file(GLOB_RECURSE files RELATIVE "${root}" "${root}/${arg_FOLDER}/*")
  endif()
  foreach(pattern IN LISTS arg_FILES)
    file(GLOB matches RELATIVE "${root}" "${root}/${pattern}")
    list(APPEND files ${matches})
  endforeach()
  list(APPEND files ${arg_PUBLIC_HEADERS})
  list(FILTER files INCLUDE REGEX "\\.(h|cc|cu)$")
  list(REMOVE_DUPLICATES files)
  get_property(below GLOBAL PROPERTY TENSORWELL_FILES_OF_${part})
  list(REMOVE_ITEM files ${below})
  set(visible ${below} ${files})
  set_property(GLOBAL PROPERTY TENSORWELL_FILES_OF_${part} ${visible})
  set_property(GLOBAL APPEND PROPERTY TENSORWELL_PUBLIC_HEADERS_OF_${part} ${arg_PUBLIC_HEADERS})
  get_property(public GLOBAL PROPERTY TENSORWELL_PUBLIC_HEADERS_OF_${part})

  set(other_parts "^tensorwell/core/")
  if(arg_GRPC)
    string(APPEND other_parts "|^tensorwell/(proto|v1)/|^grpc|^google/protobuf/")
  endif()
  foreach(file IN LISTS files)
    file(STRINGS "${root}/${file}" lines
      REGEX "^ *# *include *[<\"](tensorwell/|grpc|google/protobuf|\\.\\./)")
    foreach(line IN LISTS lines)
      string(REGEX REPLACE "^[^<\"]*.(tensorwell/${part}/)?([^>\"]*).*" "\\2" header "${line}")
      if(header IN_LIST visible OR header IN_LIST arg_USES)
        if(file IN_LIST public AND NOT header IN_LIST public)
          message(SEND_ERROR "${part}/${file} is installed, but includes ${header}, which is not")
        endif()
      elseif(line MATCHES "tensorwell/${part}/|\\.\\./" OR NOT header MATCHES "${other_parts}")
        message(SEND_ERROR "${part}/${file} includes ${header}, which is not on or below its floor")
      endif()
    endforeach()
  endforeach()
endfunction()

# Call this once every floor of PART is declared. It fails on a source file that is on no floor,
# and on a folder with more than MAX_MODULES modules. A module is a header, a source, or the pair.
function(tensorwell_check_part part)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MAX_MODULES" "")
  if(NOT PROJECT_IS_TOP_LEVEL)
    return()
  endif()
  set(root "${PROJECT_SOURCE_DIR}/${part}")
  get_property(placed GLOBAL PROPERTY TENSORWELL_FILES_OF_${part})
  file(GLOB_RECURSE files RELATIVE "${root}" "${root}/*.h" "${root}/*.c[cu]")
  foreach(file IN LISTS files)
    if(NOT file IN_LIST placed)
      message(SEND_ERROR "${part}/${file} is on no floor; move it, or add it to a floor")
    endif()
  endforeach()

  list(TRANSFORM files REPLACE "\\.[a-z]+$" "" OUTPUT_VARIABLE modules)
  list(REMOVE_DUPLICATES modules)
  foreach(module IN LISTS modules)
    get_filename_component(folder "${part}/${module}" DIRECTORY)
    list(LENGTH modules_in_${folder} earlier)
    if(earlier EQUAL "${arg_MAX_MODULES}")
      message(SEND_ERROR "${folder} has more than ${arg_MAX_MODULES} modules; split it")
    endif()
    list(APPEND modules_in_${folder} ${module})
  endforeach()
endfunction()

# Declares the current folder a floor of core/. Its sources, if it has any, are the target
# tensorwell_core_FLOOR. They are all the .cc files in the folder and below it, unless SOURCES lists
# them. PUBLIC_HEADERS are relative to core/, and are the ones installed.
#
#   tensorwell_floor(PUBLIC_HEADERS a.h)
function(tensorwell_floor)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "" "SOURCES;PUBLIC_HEADERS")
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME floor)
  set_property(GLOBAL APPEND PROPERTY TENSORWELL_PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
  tensorwell_check_floor(core FOLDER ${floor} PUBLIC_HEADERS ${arg_PUBLIC_HEADERS})
  if(NOT arg_SOURCES)
    file(GLOB_RECURSE arg_SOURCES CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.cc)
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
