#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "tensorwell/client/client.h"

namespace tensorwell::cli {

// Gives whole tensors one at a time. To save calls to a server, it fetches small ones ahead, in
// batches of a bounded size. They are all one read, as far as the client's timeout goes.
class ReadAhead {
 public:
  // Both must outlive this. A null generator is one that will not be asked for.
  ReadAhead(const Client& client, std::span<const Generator* const> generators, bool is_remote)
      : client_(client), generators_(generators), is_remote_(is_remote) {}

  // As Client::Visit, for the generator at `index`. Indices must increase, but may be skipped.
  // `name` is for errors.
  absl::Status Visit(size_t index, std::string_view name, const ChunkVisitor& visitor,
                     const CallOptions& options);

 private:
  absl::Status Refill(size_t first, std::string_view name, const Cancellation* cancellation);

  const Client& client_;
  const std::span<const Generator* const> generators_;
  const bool is_remote_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::map<size_t, std::vector<std::byte>> ready_;
};

}  // namespace tensorwell::cli
