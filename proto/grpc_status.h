#pragma once

#include <grpcpp/support/status.h>

#include <string>

#include "absl/status/status.h"

// gRPC and Abseil number their status codes alike.
namespace tensorwell {

inline grpc::Status ToGrpcStatus(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), std::string(status.message())};
}

inline absl::Status FromGrpcStatus(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

}  // namespace tensorwell
