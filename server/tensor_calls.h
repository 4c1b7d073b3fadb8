#pragma once

#include <memory>

#include "tensorwell/server/call.h"
#include "tensorwell/server/request_parser.h"

namespace tensorwell::server {

// A call that the scheduler serves.
std::shared_ptr<Call> MakeTensorCall(RequestKind kind, Runtime& runtime,
                                     grpc::GenericCallbackServerContext& context);

}  // namespace tensorwell::server
