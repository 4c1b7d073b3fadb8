#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <memory>

#include "tensorwell/server/runtime.h"

namespace tensorwell::server {

// Serves both versions of server reflection, and refuses every other unregistered method. gRPC's
// own reflection service cannot be made to ask for a token on a plain-text port, and takes a thread
// for each open stream.
std::unique_ptr<grpc::CallbackGenericService> MakeReflectionService(Runtime& runtime);

}  // namespace tensorwell::server
