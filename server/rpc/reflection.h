#pragma once

#include "grpc/reflection/v1/reflection.pb.h"

namespace tensorwell::server {

// Answers one request of either version of server reflection. gRPC's own service cannot be made to
// ask for a token on a plain-text port, and takes a thread for each open stream.
grpc::reflection::v1::ServerReflectionResponse Reflect(
    const grpc::reflection::v1::ServerReflectionRequest& request);

}  // namespace tensorwell::server
