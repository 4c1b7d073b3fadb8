#pragma once

#include <grpcpp/impl/service_type.h>

#include <memory>

#include "tensorwell/server/runtime.h"

namespace tensorwell::server {

// tensorwell.v1.TensorService, on gRPC's callback API.
std::unique_ptr<grpc::Service> MakeTensorService(Runtime& runtime);

}  // namespace tensorwell::server
