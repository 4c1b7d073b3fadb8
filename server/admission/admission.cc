#include "tensorwell/server/admission/admission.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <string_view>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/numeric/int128.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/scheduler/budget.h"

namespace tensorwell::server {
namespace {

// How long one stage may go on compiling items, inline and elsewhere.
constexpr std::chrono::microseconds kInlineStageTime{200};
constexpr std::chrono::microseconds kStageTime{2000};

// Parsing holds a request three times: as it arrived, in one piece, and parsed.
constexpr uint64_t kParsingCopies = 3;
// Compiling holds the values, the two columns of an alias table, and the scratch that builds it.
constexpr uint64_t kCompilingCopies = 6;
// An operand takes about as much time and memory to compile as this many bytes of values.
constexpr uint64_t kOperandBytes = 2 << 10;
// Looking for a closing brace is this many times as quick as parsing the text before it.
constexpr uint64_t kScansPerParse = 8;
// What is kept for each item until it is sent, besides its header's bytes.
constexpr uint64_t kItemBytes = 384;

// In Cost's units.
constexpr uint64_t kHashWorkPerByte = 2;
// A block of this size is hashed while it is still in the cache.
constexpr size_t kDigestBlockBytes = 256 << 10;

bool IsDigest(RequestKind kind) {
  return kind == RequestKind::kDigest || kind == RequestKind::kStreamDigest;
}

template <class... Args>
absl::Status NeverFits(std::string_view limit, const absl::FormatSpec<Args...>& format,
                       const Args&... args) {
  return TagWithLimit(limit, absl::ResourceExhaustedError(absl::StrFormat(format, args...)));
}

absl::Status CheckMemory(uint64_t bytes, uint64_t room, const Limits& limits) {
  if (bytes <= std::max(room, kUnbudgetedBytes)) return absl::OkStatus();
  return NeverFits("memory-budget",
                   "the request needs %s for its parameters, rows and tables, but the server's "
                   "--memory-budget of %s "
                   "leaves %s for those; raise the flag, or generate in-process",
                   FormatByteCount(bytes), FormatByteCount(limits.memory_budget),
                   FormatByteCount(room));
}

absl::Status CheckCost(absl::uint128 work, uint64_t memory_bytes, const Limits& limits) {
  if (work <= limits.max_work)
    return CheckMemory(memory_bytes, Budget::SharedBytes(limits), limits);
  return NeverFits(
      "max-work",
      "the request takes %d units of work, but the server's --max-work is %d; ask for a smaller "
      "window or range, or raise the flag",
      work, limits.max_work);
}

// A stage that needs more than the shared budget takes all of it. It then runs alone, so only one
// request at a time can exceed the budget.
Resources StageResources(uint64_t input_bytes, uint64_t memory_bytes, const Limits& limits) {
  return {.lane = input_bytes > kHeavyRequestBytes ? Lane::kHeavy : Lane::kPool,
          .memory_bytes = std::min(memory_bytes, Budget::SharedBytes(limits))};
}

Resources PlanParsing(const RequestOutline& outline, const Limits& limits) {
  if (outline.bytes <= kInlineRequestBytes) return {.lane = Lane::kInline};
  // The pool parses too few requests at once for their overhead to matter.
  const uint64_t overhead = outline.bytes > kHeavyRequestBytes ? outline.overhead_bytes() : 0;
  return StageResources(outline.bytes, outline.bytes * kParsingCopies + overhead, limits);
}

// Visits the texts of an item that the recipes' parser reads.
void ForEachText(const v1::BatchItem& item, absl::FunctionRef<void(std::string_view)> visit) {
  const auto visit_operands = [&](const v1::Call& call) {
    for (const v1::Argument& argument : call.arguments()) visit(argument.operand());
  };
  visit(item.recipe());
  visit(item.slice());
  visit_operands(item.spec().distribution_call());
  visit_operands(item.spec().profile_call());
  std::ranges::for_each(item.spec().step_calls(), visit_operands);
}

// What compiling any one item of a request needs.
class CompilingPlan {
 public:
  CompilingPlan() = default;
  CompilingPlan(const RequestOutline& outline, const v1::GenerateTensorsRequest& request)
      : request_bytes_(outline.bytes),
        parsed_bytes_(request.SpaceUsedLong()),
        bytes_per_item_(outline.bytes / request.tensors().size()) {
    for (const v1::BatchItem& item : request.tensors()) AllowFor(item);
    for (const v1::ParameterTensor& tensor : request.parameter_tensors())
      named_bytes_ += tensor.ByteSizeLong();
  }

  // It allows for each parameter tensor once, until it is told of an item that names more. Returns
  // whether this is one.
  bool AllowForNamed(uint64_t bytes) {
    return bytes > std::exchange(named_bytes_, std::max(named_bytes_, bytes));
  }

  absl::StatusOr<Resources> Needs(const Limits& limits) const {
    const uint64_t value_bytes = own_bytes_ + named_bytes_;
    // A short request's lists alone never come to more than this.
    if (request_bytes_ <= kInlineRequestBytes &&
        value_bytes <= kInlineRequestBytes * sizeof(double))
      return Resources{.lane = Lane::kInline};
    const uint64_t shared = Budget::SharedBytes(limits);
    const uint64_t room = std::clamp(limits.max_request_bytes, shared / 3, shared);
    TW_RETURN_IF_ERROR(CheckMemory(value_bytes, room, limits));
    const uint64_t each = std::max(value_bytes, bytes_per_item_);
    return StageResources(std::max(each, scanned_bytes_ / kScansPerParse),
                          parsed_bytes_ + each * kCompilingCopies, limits);
  }

 private:
  // A text's lists and operands take more room parsed, so they are measured first.
  void AllowFor(const v1::BatchItem& item) {
    uint64_t value_bytes = item.ByteSizeLong();
    uint64_t scanned_bytes = 0;
    ForEachText(item, [&](std::string_view text) {
      const uint64_t operands = std::ranges::count(text, '{');
      value_bytes -= text.size();
      value_bytes += std::ranges::count(text, ',') * sizeof(double) + operands * kOperandBytes;
      scanned_bytes += text.size() * std::min(operands, kMaxOperandChain);
    });
    own_bytes_ = std::max(own_bytes_, value_bytes);
    scanned_bytes_ = std::max(scanned_bytes_, scanned_bytes);
  }

  uint64_t request_bytes_ = 0;
  uint64_t parsed_bytes_ = 0;
  uint64_t bytes_per_item_ = 0;
  uint64_t own_bytes_ = 0;  // The values that an item holds itself.
  uint64_t named_bytes_ = 0;
  uint64_t scanned_bytes_ = 0;  // Text is scanned again for each pair of braces around it.
};

size_t ChunkBytes(RequestKind kind, uint64_t asked) {
  if (IsDigest(kind)) return kDigestBlockBytes;
  return asked == 0 ? kDefaultChunkBytes : std::min<uint64_t>(asked, kMaxBlockBytes);
}

// The work that a sequential reader saves on `range` by going on from where `last` left it.
uint64_t WorkAlreadyDone(const Reader& reader, const AdmittedItem& last, const Range& range) {
  const uint64_t end = last.first + last.count;
  if (!reader.sequential() || last.count == 0 || range.first < end || !IsContiguous(reader)) {
    return 0;
  }
  return reader.cost({end - 1, 1}).work;
}

class Admission {
 public:
  using TakeBytes = std::function<absl::StatusOr<std::string>()>;
  using MakeTask = std::function<FillTask(AdmittedRequest)>;

  Admission(const RequestOutline& outline, const Limits& limits, TakeBytes take, MakeTask make)
      : outline_(outline),
        limits_(limits),
        take_bytes_(std::move(take)),
        make_task_(std::move(make)) {}

  // As Preparation::advance.
  absl::StatusOr<std::optional<FillTask>> Advance(Resources& needs) {
    if (request_.readers == nullptr) {
      TW_RETURN_IF_ERROR(Parse());
      needs = compiling_;
      if (needs.lane != Lane::kInline) return std::nullopt;
    }
    ItemReaders& readers = *request_.readers;
    if (request_.sink_bytes == 0) {
      TW_RETURN_IF_ERROR(readers.ReadParameterTensors());
      request_.items.reserve(readers.item_count());
      request_.sink_bytes = kItemBytes * readers.item_count();
    }
    const Clock::time_point end =
        Clock::now() + (needs.lane == Lane::kInline ? kInlineStageTime : kStageTime);
    const auto held_bytes = [&] { return readers.memory_bytes() + request_.sink_bytes; };
    do {
      const absl::StatusOr<bool> admitted = TryNextItem();
      if (!admitted.ok()) {
        if (outline_.kind != RequestKind::kBatch) return admitted.status();
        return AtItem(request_.items.size(), admitted.status());
      }
      if (!*admitted) break;
      // A refusal of the totals names no item, which tells a client to ask for fewer at once.
      TW_RETURN_IF_ERROR(CheckCost(item_work_ + readers.compile_work(), held_bytes(), limits_));
      if (request_.items.size() == readers.item_count()) return make_task_(Finish());
    } while (Clock::now() < end);
    needs = {.lane = compiling_.lane == Lane::kHeavy ? Lane::kHeavy : Lane::kPool,
             .memory_bytes =
                 std::min(compiling_.memory_bytes + held_bytes(), Budget::SharedBytes(limits_))};
    return std::nullopt;
  }

 private:
  absl::Status Parse() {
    TW_ASSIGN_OR_RETURN(const std::string bytes, take_bytes_());
    TW_ASSIGN_OR_RETURN(v1::GenerateTensorsRequest message, ParseRequest(outline_, bytes));
    if (message.tensors().empty()) return Invalid("tensors is empty; give at least one");
    compiling_plan_ = CompilingPlan(outline_, message);
    TW_ASSIGN_OR_RETURN(compiling_, compiling_plan_.Needs(limits_));
    request_.chunk_bytes = ChunkBytes(outline_.kind, message.chunk_bytes());
    request_.readers =
        std::make_shared<ItemReaders>(std::move(message), Budget::SharedBytes(limits_) / 4);
    return absl::OkStatus();
  }

  // False if the item needs more than this stage has, and must wait for the next.
  absl::StatusOr<bool> TryNextItem() {
    TW_ASSIGN_OR_RETURN(const uint64_t named_bytes, request_.readers->ReadNext());
    if (compiling_plan_.AllowForNamed(named_bytes)) {
      TW_ASSIGN_OR_RETURN(compiling_, compiling_plan_.Needs(limits_));
      return false;
    }
    TW_RETURN_IF_ERROR(AdmitNextItem());
    return true;
  }

  absl::Status AdmitNextItem() {
    TW_ASSIGN_OR_RETURN(const ItemReaders::Opened opened, request_.readers->OpenNext());
    const Reader& reader = opened.reader;
    AdmittedItem item{.run = opened.run,
                      .first = opened.range.first,
                      .count = *opened.range.count,
                      .element_bytes = reader.dtype().size()};
    std::vector<AdmittedItem>& items = request_.items;
    const bool continues = !items.empty() && items.back().run == item.run;
    const uint64_t skipped = continues ? WorkAlreadyDone(reader, items.back(), opened.range) : 0;
    const Cost cost = reader.cost(opened.range);
    absl::uint128 work = std::max(cost.work, skipped) - skipped;
    if (IsDigest(outline_.kind)) work += absl::uint128(item.bytes()) * kHashWorkPerByte;
    TW_RETURN_IF_ERROR(CheckCost(work, cost.memory_bytes, limits_));
    item.work = static_cast<uint64_t>(work);
    item.blocks = PlanBlocks(reader, opened.range, request_.chunk_bytes, item.work, skipped);

    TW_RETURN_IF_ERROR(AddHeader(opened, item));
    if (item.header_bytes > kMaxHeaderBytes) {
      return Invalid(
          "the request would make a header of %s, above the %s that fit; shorten its names or its "
          "slice",
          FormatByteCount(item.header_bytes), FormatByteCount(kMaxHeaderBytes));
    }
    // A batch counts one position for each header and each byte.
    batch_bytes_ += 1 + item.bytes();
    if (item.batch_header && batch_bytes_ > INT64_MAX) {
      return Invalid("the batch takes 2^63 bytes or more; send several batches");
    }
    item_work_ += work;
    request_.sink_bytes += item.header_bytes;
    items.push_back(std::move(item));
    return absl::OkStatus();
  }

  absl::Status AddHeader(const ItemReaders::Opened& opened, AdmittedItem& item) {
    const auto finish = [&](auto& header) {
      for (const std::string& warning : opened.tensor.warnings) header.add_warnings(warning);
      item.header_bytes = header.ByteSizeLong();
      return absl::OkStatus();
    };
    const Reader& reader = opened.reader;
    if (outline_.kind != RequestKind::kBatch) {
      TW_ASSIGN_OR_RETURN(v1::Header header, MakeHeader(reader, opened.range, opened.tensor.form));
      item.header = std::make_unique<v1::Header>(std::move(header));
      return finish(*item.header);
    }
    item.batch_header = std::make_unique<v1::BatchHeader>();
    v1::BatchHeader& header = *item.batch_header;
    header.set_recipe(request_.readers->Recipe());
    if (opened.has_window) header.set_slice(FormatSlice(reader.window()));
    header.mutable_shape()->Add(reader.shape().begin(), reader.shape().end());
    header.set_byte_size(reader.byte_size());
    return finish(header);
  }

  AdmittedRequest Finish() {
    ItemReaders& readers = *request_.readers;
    readers.FinishOpening();
    request_.work = static_cast<uint64_t>(item_work_ + readers.compile_work());
    request_.memory_bytes = readers.memory_bytes();
    if (readers.recompiles()) {
      request_.memory_bytes = std::min(request_.memory_bytes + compiling_.memory_bytes,
                                       Budget::SharedBytes(limits_) - request_.sink_bytes);
    }
    return std::move(request_);
  }

  const RequestOutline outline_;
  const Limits limits_;
  const TakeBytes take_bytes_;
  const MakeTask make_task_;
  CompilingPlan compiling_plan_;
  Resources compiling_;  // What that plan needs.
  AdmittedRequest request_;
  absl::uint128 item_work_ = 0;
  absl::uint128 batch_bytes_ = 0;
};

}  // namespace

absl::StatusOr<Preparation> PlanAdmission(const RequestOutline& outline, const Limits& limits,
                                          Admission::TakeBytes take_bytes,
                                          Admission::MakeTask make_task) {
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
  const auto admission =
      std::make_shared<Admission>(outline, limits, std::move(take_bytes), std::move(make_task));
  return Preparation{PlanParsing(outline, limits), std::bind_front(&Admission::Advance, admission)};
}

}  // namespace tensorwell::server
