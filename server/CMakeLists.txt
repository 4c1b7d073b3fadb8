find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_path(MICROHTTPD_INCLUDE_DIR microhttpd.h REQUIRED)
find_library(MICROHTTPD_LIBRARY microhttpd REQUIRED)

# All floors above the scheduler are one target, so that a unity build reads gRPC's headers once.
add_library(tensorwell_server STATIC
  admission/admission.cc
  admission/block_plan.cc
  admission/item_readers.cc
  admission/request_parser.cc
  admission/secrets.cc
  flags.cc
  net/acceptor.cc
  net/connections.cc
  net/grpc_server.cc
  net/socket.cc
  rpc/batch.cc
  rpc/call.cc
  rpc/reflection.cc
  rpc/service.cc
  rpc/tensor_calls.cc
  rpc/ticker.cc
  server.cc
  telemetry/log.cc
  telemetry/metrics_port.cc
  telemetry/telemetry.cc)
add_library(tensorwell::server ALIAS tensorwell_server)
tensorwell_target(tensorwell_server)
tensorwell_add_protos(tensorwell_server FILES grpc/reflection/v1/reflection.proto)
target_link_libraries(tensorwell_server
  PUBLIC tensorwell::proto tensorwell_scheduler
  PRIVATE absl::hash absl::strings absl::time CLI11::CLI11 gRPC::grpc prometheus-cpp::core spdlog::spdlog
    "${MICROHTTPD_LIBRARY}")
target_include_directories(tensorwell_server SYSTEM PRIVATE "${MICROHTTPD_INCLUDE_DIR}")

# Parsed once, and CLI11 is slow to optimise.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)

if(TENSORWELL_GRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  set_source_files_properties(telemetry/log.cc PROPERTIES COMPILE_DEFINITIONS TENSORWELL_GRPC_USES_ABSL_LOG)
  target_link_libraries(tensorwell_server
    PRIVATE absl::log_globals absl::log_initialize absl::log_sink absl::log_sink_registry)
endif()

add_executable(tensorwell-server main.cc)
tensorwell_target(tensorwell-server)
target_link_libraries(tensorwell-server PRIVATE tensorwell::server absl::synchronization)
