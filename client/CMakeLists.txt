find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(tensorwell_client STATIC
  batches.cc
  client.cc
  in_process_client.cc
  internal/batch_query.cc
  internal/chunk_parser.cc
  internal/digest.cc
  internal/failure.cc
  internal/messages.cc
  internal/remote_client.cc
  internal/replica_set.cc
  internal/resolver.cc
  internal/stripes.cc
  internal/supervisor.cc
  internal/traffic.cc
  internal/transfer.cc
  internal/transport.cc
)
add_library(tensorwell::client ALIAS tensorwell_client)
tensorwell_target(tensorwell_client)
target_link_libraries(tensorwell_client
  PUBLIC tensorwell::core
  PRIVATE tensorwell::proto Threads::Threads)
