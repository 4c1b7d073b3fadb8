#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/client/client.h"
#include "tensorwell/client/protocol/replica_set.h"

namespace tensorwell::client_internal {

// Has one replica hash a range of a window, and starts again on another if it fails. `range` has
// its count.
absl::StatusOr<std::string> DigestOnReplica(ReplicaSet& replicas, const Reader& reader,
                                            const Range& range, const CallOptions& options);

}  // namespace tensorwell::client_internal
