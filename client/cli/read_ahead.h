#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/client/client.h"

namespace tensorwell::cli {

// Gives whole tensors one at a time. To save calls, it fetches small ones ahead, in batches of a
// bounded size.
class ReadAhead {
 public:
  // Both must outlive this. A null generator is one that will not be asked for.
  ReadAhead(const Client& client, std::span<const Generator* const> generators)
      : client_(client), generators_(generators) {}

  // As Client::Visit, for the generator at `index`. Indices must increase, but may be skipped.
  absl::Status Visit(size_t index, const ChunkVisitor& visitor, const CallOptions& options);

 private:
  absl::Status Refill(size_t first, const Cancellation* cancellation);

  const Client& client_;
  const std::span<const Generator* const> generators_;
  std::map<size_t, std::vector<std::byte>> ready_;
};

}  // namespace tensorwell::cli
