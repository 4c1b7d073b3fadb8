#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <memory>

#include "tensorwell/server/rpc/runtime.h"

namespace tensorwell::server {

// Every method: those of tensorwell.v1.TensorService, health, and both versions of reflection.
std::unique_ptr<grpc::CallbackGenericService> MakeService(Runtime& runtime);

}  // namespace tensorwell::server
