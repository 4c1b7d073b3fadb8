#pragma once

#include <exception>
#include <utility>

#include "absl/status/status.h"
#include "tensorwell/core/cancellation.h"

namespace tensorwell::internal {

// Ends a read from the middle of a kernel, where a status could not be returned without slowing
// every tile. Nothing half made is then remembered. Reader::Fill catches it.
class ReadFailure : public std::exception {
 public:
  explicit ReadFailure(absl::Status status) : status_(std::move(status)) {}

  const absl::Status& status() const { return status_; }

 private:
  absl::Status status_;
};

inline void ThrowIfError(absl::Status status) {
  if (!status.ok()) throw ReadFailure(std::move(status));
}

inline void ThrowIfCancelled(const Cancellation* cancellation) {
  if (IsCancelled(cancellation))
    throw ReadFailure(absl::CancelledError("generation was cancelled"));
}

}  // namespace tensorwell::internal
