#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "tensorwell/client/client.h"
#include "tensorwell/client/internal/replica_set.h"

// Gets a range of a window from replicas, whichever of them fail on the way. `reader` serves to
// describe the window and its costs, and generates nothing. `range` has its count.
namespace tensorwell::client_internal {

absl::Status TransferInto(ReplicaSet& replicas, const Reader& reader, const Range& range,
                          std::span<std::byte> out, const CallOptions& options);

absl::Status TransferInOrder(ReplicaSet& replicas, const Reader& reader, const Range& range,
                             const ChunkVisitor& visitor, const CallOptions& options);

absl::StatusOr<std::string> TransferDigest(ReplicaSet& replicas, const Reader& reader,
                                           const Range& range, const CallOptions& options);

}  // namespace tensorwell::client_internal
