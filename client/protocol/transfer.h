#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "tensorwell/client/protocol/session.h"
#include "tensorwell/client/protocol/stripes.h"

namespace tensorwell::client_internal {

// Gets checked bytes of the item at `index`. `owner` is that of the event whose message holds them,
// or null if they are a copy, which is aligned for any element and lasts only until this returns.
using TransferVisitor =
    std::function<absl::Status(size_t index, uint64_t byte_offset, std::span<const std::byte> data,
                               const std::shared_ptr<const void>& owner)>;

// A session that gets `items`, which must outlive it. During its steps, the bytes go to `visitor`
// in order, or if that is empty, to each item's `out`. A visitor's error ends the session.
std::unique_ptr<Session> MakeTransfer(ReplicaSet& replicas, const RemoteOptions& options,
                                      Network& network, std::span<const TransferItem> items,
                                      TransferVisitor visitor);

}  // namespace tensorwell::client_internal
