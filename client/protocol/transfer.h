#pragma once

#include <span>

#include "absl/status/status.h"
#include "tensorwell/client/client.h"
#include "tensorwell/client/protocol/replica_set.h"
#include "tensorwell/client/protocol/stripes.h"

namespace tensorwell::client_internal {

// Gets the items from replicas, whichever of them fail on the way. The bytes go to `visitor` in
// order, or if that is null, to each item's `out`.
absl::Status TransferItems(ReplicaSet& replicas, std::span<const TransferItem> items,
                           const BatchChunkVisitor* visitor, const CallOptions& options);

}  // namespace tensorwell::client_internal
