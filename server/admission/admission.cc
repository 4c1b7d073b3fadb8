#include "tensorwell/server/admission/admission.h"

#include <algorithm>
#include <string_view>
#include <utility>

#include "tensorwell/core/chunks.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/admission/block_plan.h"
#include "tensorwell/server/scheduler/budget.h"

namespace tensorwell::server {
namespace {

// In Cost's units.
constexpr uint64_t kHashWorkPerByte = 2;

// At these sizes, reading a request takes about as long as the work that each lane is for.
constexpr size_t kInlineRequestBytes = 2 << 10;
constexpr size_t kHeavyRequestBytes = 256 << 10;
// The bytes as they arrived, in one piece, and parsed.
constexpr uint64_t kParsingCopies = 3;
// The values, the two columns of an alias table, and the scratch that builds it.
constexpr uint64_t kCompilingCopies = 6;

// Hashed while it is still in cache.
constexpr size_t kDigestBlockBytes = 256 << 10;

template <class... Args>
absl::Status NeverFits(std::string_view limit, const absl::FormatSpec<Args...>& format,
                       const Args&... args) {
  return TagWithLimit(limit, absl::ResourceExhaustedError(absl::StrFormat(format, args...)));
}

absl::Status CheckRoom(uint64_t bytes, uint64_t room, const Limits& limits) {
  if (bytes <= std::max(room, kUnbudgetedBytes)) return absl::OkStatus();
  return NeverFits(
      "memory-budget",
      "the request needs %s for its parameters and tables, but the server's --memory-budget of %s "
      "leaves %s for those; raise the flag, or generate in-process",
      FormatByteCount(bytes), FormatByteCount(limits.memory_budget), FormatByteCount(room));
}

// One that needs more than there is to share takes it all, and so has the excess to itself.
Resources StageResources(uint64_t input_bytes, uint64_t memory_bytes, const Limits& limits) {
  return {.lane = input_bytes > kHeavyRequestBytes ? Lane::kHeavy : Lane::kPool,
          .memory_bytes = std::min(memory_bytes, Budget::SharedBytes(limits))};
}

}  // namespace

size_t ChunkBytes(const v1::GenerateTensorsRequest& request) {
  if (request.chunk_bytes() == 0) return kDefaultChunkBytes;
  return std::min<uint64_t>(request.chunk_bytes(), kMaxBlockBytes);
}

absl::Status CheckWork(absl::uint128 work, const Limits& limits) {
  if (work <= limits.max_work) return absl::OkStatus();
  return NeverFits(
      "max-work",
      "the request takes %d units of work, but the server's --max-work is %d; ask for a smaller "
      "window or range, or raise the flag",
      work, limits.max_work);
}

absl::Status CheckMemory(uint64_t bytes, const Limits& limits) {
  return CheckRoom(bytes, Budget::SharedBytes(limits), limits);
}

absl::Status CheckHeaderSize(size_t bytes) {
  if (bytes <= kMaxHeaderBytes) return absl::OkStatus();
  return Invalid("the spec would make a header of %s, above the %s that fit; shorten its name",
                 FormatByteCount(bytes), FormatByteCount(kMaxHeaderBytes));
}

absl::StatusOr<Resources> PlanParsing(const RequestOutline& outline, const Limits& limits) {
  if (outline.bytes > limits.max_request_bytes) {
    return NeverFits(
        "max-request-bytes",
        "the request has %d bytes, but the server's --max-request-bytes is %d; send smaller "
        "parameter tensors, or raise the flag",
        outline.bytes, limits.max_request_bytes);
  }
  if (outline.tensors > kMaxBatchTensors) {
    return NeverFits("max-batch-tensors",
                     "tensors has over %d items, which is max_batch_tensors; send several batches",
                     kMaxBatchTensors);
  }
  if (outline.bytes <= kInlineRequestBytes) return Resources{.lane = Lane::kInline};
  // The pool parses too few at once for their overhead to matter.
  const uint64_t overhead = outline.bytes > kHeavyRequestBytes ? outline.overhead_bytes() : 0;
  return StageResources(outline.bytes, outline.bytes * kParsingCopies + overhead, limits);
}

absl::StatusOr<Resources> PlanCompiling(const RequestOutline& outline,
                                        const v1::GenerateTensorsRequest& request,
                                        const Limits& limits) {
  if (request.tensors().empty()) return Invalid("tensors is empty; give at least one");
  if (outline.bytes <= kInlineRequestBytes) return Resources{.lane = Lane::kInline};
  uint64_t value_bytes = 0;
  for (const v1::BatchItem& item : request.tensors()) {
    // A list in a recipe or slice takes more room parsed, so it is measured first.
    const uint64_t listed =
        std::ranges::count(item.recipe(), ',') + std::ranges::count(item.slice(), ',');
    const uint64_t unlisted = item.ByteSizeLong() - item.recipe().size() - item.slice().size();
    value_bytes = std::max(value_bytes, listed * sizeof(double) + unlisted);
  }
  for (const v1::ParameterTensor& tensor : request.parameter_tensors()) {
    value_bytes += tensor.ByteSizeLong();
  }
  const uint64_t shared = Budget::SharedBytes(limits);
  const uint64_t room = std::clamp(limits.max_request_bytes, shared / 3, shared);
  TW_RETURN_IF_ERROR(CheckRoom(value_bytes, room, limits));
  const uint64_t each = std::max<uint64_t>(value_bytes, outline.bytes / request.tensors().size());
  return StageResources(each, request.SpaceUsedLong() + each * kCompilingCopies, limits);
}

absl::StatusOr<PreparedTensor> PrepareTensor(RequestKind kind, v1::GenerateTensorsRequest request,
                                             const Limits& limits) {
  const bool digest = kind != RequestKind::kTensor;
  const size_t chunk_bytes = digest ? kDigestBlockBytes : ChunkBytes(request);
  TensorSelection selection;
  {
    const v1::GenerateTensorsRequest spent = std::move(request);
    TW_ASSIGN_OR_RETURN(AttachedTensors attached, AttachedTensors::Read(spent.parameter_tensors()));
    TW_RETURN_IF_ERROR(ReadTensorOf(spent.tensors(0), attached, selection));
    TW_RETURN_IF_ERROR(ReadPartOf(spent.tensors(0), selection.spec.shape, selection));
  }
  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(selection.spec)));
  TW_ASSIGN_OR_RETURN(Reader reader, generator.Open(selection.window));
  TW_ASSIGN_OR_RETURN(const Range range, reader.Resolve(selection.range));

  FillTask task{.first = range.first,
                .count = *range.count,
                .element_bytes = reader.dtype().size(),
                .chunk_elements = ElementsPerChunk(chunk_bytes, reader.dtype()),
                .in_order = reader.sequential()};
  const Cost cost = reader.cost(range);
  const absl::uint128 work =
      absl::uint128(task.count * task.element_bytes) * (digest ? kHashWorkPerByte : 0) + cost.work;
  TW_RETURN_IF_ERROR(CheckWork(work, limits));
  TW_RETURN_IF_ERROR(CheckMemory(cost.memory_bytes, limits));
  task.work = static_cast<uint64_t>(work);
  PlanBlocks(reader, 0, task);

  TW_ASSIGN_OR_RETURN(v1::Header header, MakeHeader(reader, range, selection.form));
  for (const std::string& warning : selection.warnings) header.add_warnings(warning);
  task.memory_bytes = cost.memory_bytes;
  task.sink_bytes = header.ByteSizeLong();
  TW_RETURN_IF_ERROR(CheckHeaderSize(task.sink_bytes));
  TW_RETURN_IF_ERROR(CheckMemory(task.memory_bytes + task.sink_bytes, limits));
  return PreparedTensor{std::move(reader), std::move(header), std::move(task)};
}

}  // namespace tensorwell::server
