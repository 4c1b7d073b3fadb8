#include "tensorwell/server/request.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <utility>

#include "absl/numeric/int128.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/budget.h"

namespace tensorwell::server {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using google::protobuf::io::CodedInputStream;

// In Cost's units, of which three million take about a millisecond.
constexpr uint64_t kInlineWork = 150'000;
constexpr uint64_t kBlockWork = 6'000'000;
constexpr uint64_t kHeavyWork = 60'000'000;
constexpr uint64_t kHashWorkPerByte = 2;

// Reading a request takes about as long as the work above at these sizes.
constexpr size_t kInlineRequestBytes = 2 << 10;
constexpr size_t kHeavyRequestBytes = 256 << 10;
// The bytes as they arrived, the parsed message, and the spec.
constexpr uint64_t kRequestCopies = 3;

// Hashed while it is still in cache.
constexpr size_t kDigestBlockBytes = 256 << 10;

// No real request comes near this, but two bytes on the wire can parse into a hundred.
constexpr int64_t kMaxFields = 1 << 16;

template <class... Args>
absl::Status NeverFits(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::ResourceExhaustedError(absl::StrFormat(format, args...));
}

// Takes one from `allowance` for each field or packed integer that parsing would allocate. Doubles
// are free: they take no more room parsed. Returns false if it runs out, or the bytes are
// malformed.
bool SpendFields(CodedInputStream& input, const Descriptor& type, int64_t& allowance) {
  enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };
  while (const uint32_t tag = input.ReadTag()) {
    const FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(tag >> 3));
    const bool is_double = field != nullptr && field->type() == FieldDescriptor::TYPE_DOUBLE;
    const uint32_t wire_type = tag & 7;
    if (!(is_double && wire_type == kFixed64) && --allowance < 0) return false;
    int size = 0;
    if (wire_type == kVarint) {
      if (uint64_t value = 0; !input.ReadVarint64(&value)) return false;
    } else if (wire_type == kFixed64 || wire_type == kFixed32) {
      if (!input.Skip(wire_type == kFixed64 ? 8 : 4)) return false;
    } else if (wire_type != kDelimited || !input.ReadVarintSizeAsInt(&size)) {
      return false;
    } else if (field != nullptr && field->message_type() != nullptr) {
      const auto [limit, depth_left] = input.IncrementRecursionDepthAndPushLimit(size);
      if (depth_left < 0 || !SpendFields(input, *field->message_type(), allowance)) return false;
      if (!input.DecrementRecursionDepthAndPopLimit(limit)) return false;
    } else {
      if (field != nullptr && field->is_packable() && !is_double) allowance -= size;
      if (allowance < 0 || !input.Skip(size)) return false;
    }
  }
  return input.ConsumedEntireMessage();
}

absl::Status Parse(std::string_view bytes, google::protobuf::Message& request) {
  const int size = static_cast<int>(bytes.size());
  const Descriptor& type = *request.GetDescriptor();
  CodedInputStream input(reinterpret_cast<const uint8_t*>(bytes.data()), size);
  int64_t allowance = kMaxFields;
  if ((size <= kMaxFields || SpendFields(input, type, allowance)) &&
      request.ParseFromArray(bytes.data(), size)) {
    return absl::OkStatus();
  }
  if (allowance < 0) {
    return Invalid("the request has over %d fields; only a parameter's values may be so many",
                   kMaxFields);
  }
  return Invalid("the request is not a %s; check its encoding, and that its text is UTF-8",
                 type.full_name());
}

absl::Status CheckMemory(uint64_t bytes, const Limits& limits) {
  const uint64_t room = Budget::SharedBytes(limits);
  if (bytes <= std::max(room, kUnbudgetedBytes)) return absl::OkStatus();
  return NeverFits(
      "the request needs %s for its parameters and tables, but the server's --memory-budget of %s "
      "leaves %s for those; raise the flag, or generate in-process",
      FormatByteCount(bytes), FormatByteCount(limits.memory_budget), FormatByteCount(room));
}

bool StepsBackward(const Window& resolved) {
  return std::ranges::any_of(resolved,
                             [](const AxisSlice& s) { return s.step < 0 && *s.count > 1; });
}

// Whether a window holds consecutive elements of the tensor, in order.
bool IsContiguous(const Reader& reader) {
  const Shape& shape = reader.generator().spec().shape;
  const auto flat_index = [&](uint64_t element) {
    const std::vector<int64_t> coordinates = TensorCoordinates(reader.window(), element);
    uint64_t index = 0;
    for (size_t axis = 0; axis < shape.size(); ++axis)
      index = index * shape[axis] + coordinates[axis];
    return index;
  };
  const uint64_t last = reader.element_count() - 1;
  return !StepsBackward(reader.window()) && flat_index(last) - flat_index(0) == last;
}

// Makes each block a whole number of chunks, and about `bytes` long if a chunk is shorter.
void GatherChunks(size_t bytes, Job& job) {
  const size_t chunks = bytes / (job.chunk_elements * job.element_bytes);
  job.block_elements = job.chunk_elements * std::max<size_t>(chunks, 1);
}

// Sizes the blocks so that each takes a bounded time, or picks the lane for those that cannot.
void PlanBlocks(const Reader& reader, absl::uint128 work, Job& job) {
  GatherChunks(kSmallBlockBytes, job);
  if (work <= kInlineWork && job.count * job.element_bytes <= kSmallBlockBytes) {
    job.lane = Lane::kInline;
  }
  if (work <= kBlockWork || job.count == 0) return;

  uint64_t start_work = 0;
  if (job.in_order) {
    if (!IsContiguous(reader)) {
      // Any block may meet a gap to pass over, or rewind the engine, so there should be few.
      GatherChunks(kDefaultChunkBytes, job);
      if (work > kHeavyWork) job.lane = Lane::kHeavy;
      return;
    }
    start_work = reader.cost({job.first, 1}).work;
    if (start_work > kHeavyWork) job.lane = Lane::kHeavyStart;
  }
  if (work > start_work) {
    const absl::uint128 affordable = absl::uint128(kBlockWork) * job.count / (work - start_work);
    job.block_elements =
        static_cast<size_t>(std::clamp<absl::uint128>(affordable, 1, job.block_elements));
  }
}

template <class Request>
absl::StatusOr<PreparedRequest> Prepare(Request request, uint64_t chunk_bytes,
                                        uint64_t work_per_byte, const Limits& limits) {
  // A list in a recipe takes more room parsed, so it is measured first.
  const uint64_t listed_values = std::ranges::count(request.recipe(), ',');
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
  TW_RETURN_IF_ERROR(Parse(bytes, request));
  const uint64_t chunk_bytes = request.chunk_bytes();
  return Prepare(std::move(request), chunk_bytes, 0, limits);
}

absl::StatusOr<PreparedRequest> PrepareDigest(std::string_view bytes, const Limits& limits) {
  TW_RETURN_IF_ERROR(CheckSize(bytes.size(), limits));
  v1::DigestTensorRequest request;
  TW_RETURN_IF_ERROR(Parse(bytes, request));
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
