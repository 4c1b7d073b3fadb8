#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/base/per_process.h"
#include "tensorwell/core/files/store.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/core/read/stored_bytes.h"

namespace tensorwell::internal {

// Reads tensors' bytes from a dataset's shards. It keeps no file open. Every read takes the last
// byte of each shard that it touches, to notice a short one, and the first compares its header too.
// Threads may share it. It must be owned by a shared_ptr.
class ShardReader : public std::enable_shared_from_this<ShardReader> {
 public:
  ShardReader(Plan plan, std::shared_ptr<Store> store);

  // `tensor` is one of the plan's.
  std::shared_ptr<const StoredBytes> BytesOf(const PlannedTensor& tensor) const;

 private:
  class TensorBytes;

  struct ShardPlace {
    std::string path;
    uint64_t file_bytes = 0;
    std::vector<uint64_t> data_offsets = {};  // Of each of its tensors, in the plan's order.
  };

  // A shard that one read touches.
  struct Touched {
    uint64_t index = 0;
    std::shared_ptr<const ShardPlace> place = {};
    std::string header = {};  // Empty if an earlier read has compared it.
    std::string found_header = {};
    std::byte last_byte = {};
  };

  absl::Status Read(const PlannedTensor& tensor, std::span<const ByteRange> ranges) const;
  absl::StatusOr<Touched> Touch(uint64_t index) const;
  absl::Status CheckHeader(const Touched& shard) const;
  absl::Status CheckSize(const ShardPlace& place) const;

  const Plan plan_;
  const std::shared_ptr<Store> store_;

  struct Checked {
    std::mutex mutex;
    std::map<uint64_t, std::shared_ptr<const ShardPlace>> places;  // Those with the right header.
  };
  PerProcess<Checked> checked_;
};

}  // namespace tensorwell::internal
