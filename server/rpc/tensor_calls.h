#pragma once

#include <memory>

#include "tensorwell/server/admission/request_parser.h"
#include "tensorwell/server/rpc/call.h"

namespace tensorwell::server {

// A call that the scheduler serves.
std::shared_ptr<Call> MakeTensorCall(RequestKind kind, Runtime& runtime,
                                     grpc::GenericCallbackServerContext& context);

}  // namespace tensorwell::server
