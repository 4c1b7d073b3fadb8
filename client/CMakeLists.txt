find_package(absl CONFIG REQUIRED)
find_package(Threads REQUIRED)

add_library(tensorwell_client STATIC
  batches.cc
  client.cc
  grpc/remote_client.cc
  grpc/transport.cc
  in_process_client.cc
  $<TARGET_OBJECTS:tensorwell_client_protocol>
)
add_library(tensorwell::client ALIAS tensorwell_client)
tensorwell_target(tensorwell_client)
target_link_libraries(tensorwell_client
  PUBLIC tensorwell::core
  PRIVATE tensorwell::proto Threads::Threads)
