#include "tensorwell/server/admission.h"

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/block_plan.h"
#include "tensorwell/server/request_parser.h"
#include "tensorwell/server/scheduler/budget.h"

namespace tensorwell::server {
namespace {

// In Cost's units.
constexpr uint64_t kHashWorkPerByte = 2;

// At these sizes, reading a request takes about as long as the work that each lane is for.
constexpr size_t kInlineRequestBytes = 2 << 10;
constexpr size_t kHeavyRequestBytes = 256 << 10;
// The bytes as they arrived, the parsed message, and the spec.
constexpr uint64_t kRequestCopies = 3;

// Hashed while it is still in cache.
constexpr size_t kDigestBlockBytes = 256 << 10;

template <class... Args>
absl::Status NeverFits(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::ResourceExhaustedError(absl::StrFormat(format, args...));
}

absl::Status CheckMemory(uint64_t bytes, const Limits& limits) {
  const uint64_t room = Budget::SharedBytes(limits);
  if (bytes <= std::max(room, kUnbudgetedBytes)) return absl::OkStatus();
  return NeverFits(
      "the request needs %s for its parameters and tables, but the server's --memory-budget of %s "
      "leaves %s for those; raise the flag, or generate in-process",
      FormatByteCount(bytes), FormatByteCount(limits.memory_budget), FormatByteCount(room));
}

template <class Request>
absl::StatusOr<PreparedRequest> Prepare(Request request, uint64_t chunk_bytes,
                                        uint64_t work_per_byte, const Limits& limits) {
  // A list in a recipe or slice takes more room parsed, so it is measured first.
  const uint64_t listed_values =
      std::ranges::count(request.recipe(), ',') + std::ranges::count(request.slice(), ',');
  TW_RETURN_IF_ERROR(CheckMemory(listed_values * sizeof(double), limits));
  TW_ASSIGN_OR_RETURN(TensorSelection selection, FromProto(request));
  request = Request();

  TW_ASSIGN_OR_RETURN(const Generator generator, Generator::Create(std::move(selection.spec)));
  TW_ASSIGN_OR_RETURN(Reader reader, generator.Open(selection.window));
  TW_ASSIGN_OR_RETURN(const Range range, reader.Resolve(selection.range));

  Job job{.first = range.first,
          .count = *range.count,
          .element_bytes = reader.dtype().size(),
          .in_order = reader.sequential()};
  job.chunk_elements = ElementsPerChunk(
      chunk_bytes == 0 ? kDefaultChunkBytes : std::min<uint64_t>(chunk_bytes, kMaxBlockBytes),
      reader.dtype());

  const Cost cost = reader.cost(range);
  const absl::uint128 work =
      absl::uint128(job.count * job.element_bytes) * work_per_byte + cost.work;
  PlanBlocks(reader, work, job);
  if (work > limits.max_work) {
    return NeverFits(
        "the request takes %d units of work, but the server's --max-work is %d; ask for a smaller "
        "window or range, or raise the flag",
        work, limits.max_work);
  }
  TW_RETURN_IF_ERROR(CheckMemory(cost.memory_bytes, limits));

  TW_ASSIGN_OR_RETURN(v1::Header header, MakeHeader(reader, range));
  for (const std::string& warning : selection.warnings) header.add_warnings(warning);
  const size_t header_bytes = header.ByteSizeLong();
  if (header_bytes > kMaxHeaderBytes) {
    return Invalid("the spec would make a header of %s, above the %s that fit; shorten its name",
                   FormatByteCount(header_bytes), FormatByteCount(kMaxHeaderBytes));
  }
  job.memory_bytes = cost.memory_bytes;
  job.sink_bytes = header_bytes;
  TW_RETURN_IF_ERROR(CheckMemory(cost.memory_bytes + header_bytes, limits));
  return PreparedRequest{std::move(reader), std::move(header), std::move(job)};
}

absl::Status CheckSize(size_t request_bytes, const Limits& limits) {
  if (request_bytes <= limits.max_request_bytes) return absl::OkStatus();
  return NeverFits(
      "the request has %d bytes, but the server's --max-request-bytes is %d; send smaller "
      "parameter tensors, or raise the flag",
      request_bytes, limits.max_request_bytes);
}

}  // namespace

absl::StatusOr<PreparedRequest> PrepareGenerate(std::string_view bytes, const Limits& limits) {
  TW_RETURN_IF_ERROR(CheckSize(bytes.size(), limits));
  v1::GenerateTensorRequest request;
  TW_RETURN_IF_ERROR(ParseRequest(bytes, request));
  const uint64_t chunk_bytes = request.chunk_bytes();
  return Prepare(std::move(request), chunk_bytes, 0, limits);
}

absl::StatusOr<PreparedRequest> PrepareDigest(std::string_view bytes, const Limits& limits) {
  TW_RETURN_IF_ERROR(CheckSize(bytes.size(), limits));
  v1::DigestTensorRequest request;
  TW_RETURN_IF_ERROR(ParseRequest(bytes, request));
  return Prepare(std::move(request), kDigestBlockBytes, kHashWorkPerByte, limits);
}

absl::StatusOr<Preparation> PlanPreparation(size_t request_bytes, const Limits& limits) {
  TW_RETURN_IF_ERROR(CheckSize(request_bytes, limits));
  if (request_bytes <= kInlineRequestBytes) return Preparation{.lane = Lane::kInline};
  return Preparation{
      .lane = request_bytes > kHeavyRequestBytes ? Lane::kHeavy : Lane::kPool,
      .memory_bytes = std::min(request_bytes * kRequestCopies, Budget::SharedBytes(limits))};
}

}  // namespace tensorwell::server
