#pragma once

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/base/address.h"

namespace tensorwell::client_internal {

using internal::Endpoint;

// Gives a host's IP addresses. It may block, and is called on a thread of its own.
using Resolver = std::function<absl::StatusOr<std::vector<std::string>>(const std::string& host)>;

absl::StatusOr<std::vector<std::string>> ResolveWithSystem(const std::string& host);

}  // namespace tensorwell::client_internal
