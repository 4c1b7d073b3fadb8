# Protobuf's own package is the only one that links its newer releases, but Debian 12 lacks it.
find_package(Protobuf CONFIG QUIET GLOBAL)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE REQUIRED GLOBAL)
endif()
# Other folders use these targets as they are: finding gRPC a second time fails on Debian.
find_package(gRPC CONFIG REQUIRED GLOBAL)
set(TENSORWELL_GRPC_VERSION "${gRPC_VERSION}" CACHE INTERNAL "")
find_package(absl CONFIG REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_path(PROTOBUF_IMPORT_DIR google/protobuf/struct.proto REQUIRED)

# Compiles FILES, which are relative to this folder, into a target. Those after SERVICES also get
# stubs. The headers are included as "tensorwell/v1/spec.pb.h".
function(tensorwell_add_protos target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FILES;SERVICES")
  set(source_dir "${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  set(output_dir "${PROJECT_BINARY_DIR}/generated")
  file(MAKE_DIRECTORY "${output_dir}")
  list(TRANSFORM arg_FILES PREPEND "${source_dir}/" OUTPUT_VARIABLE inputs)
  foreach(proto IN LISTS arg_FILES)
    string(REGEX REPLACE "\\.proto$" "" stem "${output_dir}/${proto}")
    set(outputs "${stem}.pb.h" "${stem}.pb.cc")
    set(options "--cpp_out=${output_dir}")
    if(proto IN_LIST arg_SERVICES)
      list(APPEND outputs "${stem}.grpc.pb.h" "${stem}.grpc.pb.cc")
      list(APPEND options "--grpc_out=${output_dir}"
        "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>")
    endif()
    add_custom_command(OUTPUT ${outputs}
      COMMAND protobuf::protoc "-I${source_dir}" "-I${PROTOBUF_IMPORT_DIR}" ${options}
        "${source_dir}/${proto}"
      DEPENDS ${inputs} protobuf::protoc
      COMMENT "Compiling ${proto}" VERBATIM)
    target_sources(${target} PRIVATE ${outputs})
    set_source_files_properties(${outputs} PROPERTIES COMPILE_OPTIONS -w)
  endforeach()
  target_include_directories(${target} SYSTEM PUBLIC "$<BUILD_INTERFACE:${output_dir}>")
endfunction()

add_library(tensorwell_proto STATIC calls.cc convert.cc credentials.cc typed_calls.cc)
add_library(tensorwell::proto ALIAS tensorwell_proto)
tensorwell_target(tensorwell_proto)
set(services tensorwell/v1/tensor_service.proto grpc/health/v1/health.proto)
set(protos tensorwell/v1/distribution.proto tensorwell/v1/spec.proto tensorwell/v1/step.proto
  ${services})
tensorwell_add_protos(tensorwell_proto FILES ${protos} SERVICES ${services})
target_link_libraries(tensorwell_proto
  PUBLIC tensorwell::core gRPC::grpc++ protobuf::libprotobuf
  PRIVATE OpenSSL::Crypto)
tensorwell_add_checksum(tensorwell_proto)
