#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/server/admission/block_plan.h"
#include "tensorwell/server/admission/item_readers.h"
#include "tensorwell/server/admission/request_parser.h"
#include "tensorwell/server/scheduler/fill_task.h"
#include "tensorwell/server/scheduler/limits.h"
#include "tensorwell/v1/tensor_service.pb.h"

namespace tensorwell::server {

// A request up to the first size is parsed inline, and one above the second on a thread of its own.
inline constexpr size_t kInlineRequestBytes = 2 << 10;
inline constexpr size_t kHeavyRequestBytes = 256 << 10;

// One range of one tensor.
struct AdmittedItem {
  uint64_t bytes() const { return count * element_bytes; }

  size_t run = 0;      // For ItemReaders::ReaderOf.
  uint64_t first = 0;  // An element of its window.
  uint64_t count = 0;
  size_t element_bytes = 1;
  uint64_t work = 0;
  BlockPlan blocks = {};
  // An item of a batch has the second kind of header, and any other item the first.
  std::unique_ptr<v1::Header> header = {};
  std::unique_ptr<v1::BatchHeader> batch_header = {};
  size_t header_bytes = 0;
};

// A request that is within every limit. Only a batch has more than one item.
struct AdmittedRequest {
  std::vector<AdmittedItem> items;
  std::shared_ptr<ItemReaders> readers;
  size_t chunk_bytes = 0;
  uint64_t work = 0;
  uint64_t memory_bytes = 0;  // What the readers hold.
  uint64_t sink_bytes = 0;    // What the items and their headers hold.
};

// Returns the stages that parse and compile a request of any kind, and hold it to the limits. Each
// says beforehand what it needs, so that the scheduler can run it fairly and within the budget. The
// first stage calls `take_bytes`, and the last `make_task`. None generates anything.
//
// An oversized request is refused here, from its outline, before its bytes are copied or parsed.
// An error is INVALID_ARGUMENT if the request is wrong, UNIMPLEMENTED if it needs a later release,
// and RESOURCE_EXHAUSTED, naming the flag, if it can never fit within the limits.
absl::StatusOr<Preparation> PlanAdmission(const RequestOutline& outline, const Limits& limits,
                                          std::function<absl::StatusOr<std::string>()> take_bytes,
                                          std::function<FillTask(AdmittedRequest)> make_task);

}  // namespace tensorwell::server
