find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(tensorwell_client STATIC
  client.cc
  in_process_client.cc
  internal/chunk_parser.cc
  internal/failure.cc
  internal/messages.cc
  internal/remote_client.cc
  internal/replica_set.cc
  internal/resolver.cc
  internal/supervisor.cc
  internal/transfer.cc
  internal/transport.cc
)
add_library(tensorwell::client ALIAS tensorwell_client)
tensorwell_target(tensorwell_client)
target_link_libraries(tensorwell_client
  PUBLIC tensorwell::core
  PRIVATE tensorwell::proto Threads::Threads)
