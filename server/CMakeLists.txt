find_package(absl CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
find_package(spdlog CONFIG REQUIRED)

add_library(tensorwell_server STATIC
  acceptor.cc
  admission.cc
  batch.cc
  block_plan.cc
  call.cc
  connections.cc
  flags.cc
  log.cc
  metrics_port.cc
  reflection.cc
  request_parser.cc
  scrape.cc
  security.cc
  server.cc
  service.cc
  socket.cc
  telemetry.cc
  tensor_calls.cc
  ticker.cc
  transport.cc)
add_library(tensorwell::server ALIAS tensorwell_server)
tensorwell_target(tensorwell_server)
tensorwell_add_protos(tensorwell_server FILES grpc/reflection/v1/reflection.proto)
target_link_libraries(tensorwell_server
  PUBLIC tensorwell::proto tensorwell_scheduler
  PRIVATE absl::hash absl::strings absl::time CLI11::CLI11 gRPC::grpc prometheus-cpp::core spdlog::spdlog)

# Parsed once, and CLI11 is slow to optimise.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0)

if(TENSORWELL_GRPC_VERSION VERSION_GREATER_EQUAL 1.65)
  set_source_files_properties(log.cc PROPERTIES COMPILE_DEFINITIONS TENSORWELL_GRPC_USES_ABSL_LOG)
  target_link_libraries(tensorwell_server
    PRIVATE absl::log_globals absl::log_initialize absl::log_sink absl::log_sink_registry)
endif()

add_executable(tensorwell-server main.cc)
tensorwell_target(tensorwell-server)
target_link_libraries(tensorwell-server PRIVATE tensorwell::server absl::synchronization)
