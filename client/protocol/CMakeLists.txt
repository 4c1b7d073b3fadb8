# The client's rules, and what its two drivers share. They need neither gRPC nor Protobuf, and are
# compiled into both tensorwell::client and the Python module, each of which adds the checksum.
add_library(tensorwell_client_protocol OBJECT
  ../driver/channel_settings.cc
  ../driver/system.cc
  deadline.cc
  digest.cc
  failure.cc
  replica_set.cc
  request.cc
  responses.cc
  session.cc
  stripes.cc
  supervisor.cc
  transfer.cc
  wire.cc
)
tensorwell_target(tensorwell_client_protocol)
target_link_libraries(tensorwell_client_protocol PRIVATE tensorwell::core)
set_target_properties(tensorwell_client_protocol PROPERTIES CXX_VISIBILITY_PRESET hidden)
