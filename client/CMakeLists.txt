find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(tensorwell_client STATIC
  batches.cc
  client.cc
  in_process_client.cc
  protocol/batch_query.cc
  protocol/chunk_parser.cc
  protocol/digest.cc
  protocol/failure.cc
  protocol/messages.cc
  grpc/remote_client.cc
  protocol/replica_set.cc
  grpc/resolver.cc
  protocol/stripes.cc
  protocol/supervisor.cc
  grpc/traffic.cc
  protocol/transfer.cc
  grpc/transport.cc
)
add_library(tensorwell::client ALIAS tensorwell_client)
tensorwell_target(tensorwell_client)
target_link_libraries(tensorwell_client
  PUBLIC tensorwell::core
  PRIVATE tensorwell::proto Threads::Threads)
