#pragma once

#include <grpcpp/support/status.h>

#include "absl/status/status.h"

// gRPC and Abseil number their status codes alike.
namespace tensorwell {

inline absl::Status FromGrpcStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace tensorwell
