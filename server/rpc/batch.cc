#include "tensorwell/server/rpc/batch.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tensorwell/core/chunks.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"
#include "tensorwell/server/admission/admission.h"
#include "tensorwell/server/admission/block_plan.h"
#include "tensorwell/server/scheduler/budget.h"

namespace tensorwell::server {
namespace {

// How long one stage of checking may go on, on the thread that received the call and elsewhere.
constexpr std::chrono::microseconds kInlineStageTime{200};
constexpr std::chrono::microseconds kStageTime{2000};

// In Cost's units: compiling, for each byte that the generator then holds.
constexpr uint64_t kWorkPerTableByte = 10;

// A generator this small is never worth building twice.
constexpr uint64_t kSmallGeneratorBytes = 3 << 10;
// What the batch itself keeps for each item, until its last piece is sent, and for each run.
constexpr uint64_t kItemBytes = 384;
constexpr uint64_t kRunBytes = 256;

// Of the pieces in one response, unless a single one is larger.
constexpr size_t kMaxPiecesBytes = 256 << 10;
constexpr size_t kPieceBytes = 32;  // Besides its header.

template <class Message>
bool Same(const Message& a, const Message& b) {
  return a.SerializeAsString() == b.SerializeAsString();
}

bool SamePart(const v1::BatchItem& a, const v1::BatchItem& b) {
  return a.part_case() == b.part_case() && a.slice() == b.slice() &&
         (!a.has_window() || Same(a.window(), b.window()));
}

}  // namespace

class Batch::Impl {
 public:
  Impl(v1::GenerateTensorsRequest request, const Resources& compiling, const Limits& limits)
      : limits_(limits), compiling_(compiling), chunk_bytes_(ChunkBytes(request)) {
    inputs_->request = std::move(request);
  }

  absl::StatusOr<bool> Advance(Resources& needs) {
    v1::GenerateTensorsRequest& request = inputs_->request;
    if (items_.empty()) {
      TW_ASSIGN_OR_RETURN(inputs_->attached, AttachedTensors::Read(request.parameter_tensors()));
      google::protobuf::RepeatedPtrField<v1::ParameterTensor>().Swap(
          request.mutable_parameter_tensors());
      items_.reserve(request.tensors().size());
      task_.sink_bytes = kItemBytes * request.tensors().size();
    }
    const Clock::time_point end =
        Clock::now() + (needs.lane == Lane::kInline ? kInlineStageTime : kStageTime);
    do {
      const int index = static_cast<int>(items_.size());
      if (index == request.tensors().size()) {
        Finish();
        return true;
      }
      if (const absl::Status status = Add(index); !status.ok()) {
        return TagWithLimit(LimitTag(status),
                            Annotate(status, absl::StrFormat("tensors[%d]", index)));
      }
      // No one item is to blame for the sums, so a client knows to ask for fewer.
      TW_RETURN_IF_ERROR(CheckWork(work_, limits_));
      TW_RETURN_IF_ERROR(CheckMemory(MemoryBytes() + task_.sink_bytes, limits_));
    } while (Clock::now() < end);
    needs = {.lane = compiling_.lane == Lane::kHeavy ? Lane::kHeavy : Lane::kPool,
             .memory_bytes = std::min(compiling_.memory_bytes + MemoryBytes() + task_.sink_bytes,
                                      Budget::SharedBytes(limits_))};
    return false;
  }

  absl::Status Fill(uint64_t position, std::span<std::byte> out, const Cancellation& cancellation) {
    for (size_t i = ItemAt(position); !out.empty(); ++i) {
      const Item& item = items_[i];
      const uint64_t done = item.bytes_before(position);
      const size_t bytes = std::min<uint64_t>(item.bytes - done, out.size());
      if (bytes == 0) continue;
      if (task_.in_order) TW_RETURN_IF_ERROR(TurnTo(item.run));
      TW_RETURN_IF_ERROR(inputs_->runs[item.run].reader->Fill(
          item.first + done / item.element_bytes, out.first(bytes), &cancellation));
      out = out.subspan(bytes);
    }
    return absl::OkStatus();
  }

  void AddPieces(uint64_t first, uint64_t count, v1::GenerateTensorsResponse& response) {
    const uint64_t end = first + count;
    for (size_t i = ItemAt(first); i < items_.size() && items_[i].position < end; ++i) {
      Item& item = items_[i];
      v1::BatchPiece& piece = *response.add_pieces();
      piece.set_index(i);
      piece.set_byte_offset(item.first * item.element_bytes + item.bytes_before(first));
      piece.set_byte_count(item.bytes_before(end) - item.bytes_before(first));
      piece.set_allocated_header(item.header.release());
    }
  }

  void ReleaseTensors() { inputs_.reset(); }
  const FillTask& task() const { return task_; }
  const std::string& first_recipe() const { return first_recipe_; }

 private:
  struct Tensor {
    std::optional<Generator> generator = {};  // Absent if it is to be built again.
    std::string recipe = {};
    std::vector<std::string> warnings = {};
    bool keep = true;  // Whether its generator may stay while others are in use.
  };

  // Neighbouring items that share a reader.
  struct Run {
    int first_item = 0;
    Tensor* tensor = nullptr;  // Valid after the checks only if something is to be built again.
    std::optional<Reader> reader = {};  // Absent if it is to be opened again.
  };

  struct Item {
    // How many of its bytes lie before a position.
    uint64_t bytes_before(uint64_t at) const {
      return at <= position ? 0 : std::min(at - position - 1, bytes);
    }

    uint64_t position = 0;
    size_t run = 0;
    uint64_t first = 0;  // Element of its window.
    uint64_t bytes = 0;
    size_t element_bytes = 1;
    size_t block_bytes = 0;
    uint64_t work = 0;
    size_t header_bytes = 0;
    std::unique_ptr<v1::BatchHeader> header = {};  // Until it is sent.
  };

  struct Inputs {
    v1::GenerateTensorsRequest request;
    AttachedTensors attached;
    std::unordered_map<std::string_view, Tensor> by_recipe;
    std::unordered_map<std::string, Tensor> by_spec;
    std::deque<Run> runs;
  };

  absl::Status Add(int index) {
    const v1::BatchItem& message = inputs_->request.tensors(index);
    Tensor& tensor = message.has_spec() ? inputs_->by_spec[message.spec().SerializeAsString()]
                                        : inputs_->by_recipe[message.recipe()];
    std::deque<Run>& runs = inputs_->runs;
    const bool continues = !runs.empty() && runs.back().tensor == &tensor &&
                           SamePart(message, inputs_->request.tensors(index - 1));
    if (!continues) TW_RETURN_IF_ERROR(BeginRun(index, tensor));
    const Reader& reader = *runs.back().reader;
    Range range;
    if (message.has_range()) {
      TW_ASSIGN_OR_RETURN(range, FromProto(message.range()));
    }
    TW_ASSIGN_OR_RETURN(range, reader.Resolve(range));

    FillTask part{.first = range.first,
                  .count = *range.count,
                  .element_bytes = reader.dtype().size(),
                  .chunk_elements = ElementsPerChunk(chunk_bytes_, reader.dtype()),
                  .in_order = reader.sequential()};
    const uint64_t skipped = continues ? WorkAlreadyDone(reader, range) : 0;
    part.work = std::max(reader.cost(range).work, skipped) - skipped;
    work_ += part.work;
    TW_RETURN_IF_ERROR(CheckWork(part.work, limits_));
    PlanBlocks(reader, skipped, part);
    // On the pool, a block of many items must not hide a long step.
    if (part.lane >= Lane::kHeavyStart) task_.lane = index == 0 ? part.lane : Lane::kHeavy;

    Item item{.position = task_.count,
              .run = runs.size() - 1,
              .first = part.first,
              .bytes = part.count * part.element_bytes,
              .element_bytes = part.element_bytes,
              .block_bytes = part.block_elements * part.element_bytes,
              .work = part.work,
              .header = MakeBatchHeader(message, tensor, reader)};
    if (item.bytes >= INT64_MAX - task_.count) {
      return Invalid("the batch takes 2^63 bytes or more; send several batches");
    }
    item.header_bytes = item.header->ByteSizeLong();
    TW_RETURN_IF_ERROR(CheckHeaderSize(item.header_bytes));
    task_.sink_bytes += item.header_bytes;
    task_.count += 1 + item.bytes;
    items_.push_back(std::move(item));
    return absl::OkStatus();
  }

  absl::Status BeginRun(int index, Tensor& tensor) {
    std::deque<Run>& runs = inputs_->runs;
    if (!runs.empty() && runs.back().tensor != &tensor) SetAsidePassingTensor();
    Run& run = runs.emplace_back(Run{.first_item = index, .tensor = &tensor});
    const bool is_new = !tensor.generator;
    TW_RETURN_IF_ERROR(Open(run));
    const Reader& reader = *run.reader;
    const Cost cost = reader.cost({0, 0});
    TW_RETURN_IF_ERROR(CheckMemory(cost.memory_bytes, limits_));
    kept_bytes_ += kRunBytes + cost.memory_bytes - cost.generator_bytes - cost.cursor_bytes;
    task_.in_order |= reader.sequential();

    if (is_new) {
      const uint64_t held = cost.generator_bytes;
      if (held > kSmallGeneratorBytes) work_ += held * kWorkPerTableByte;
      tensor.keep =
          held <= kSmallGeneratorBytes || kept_bytes_ + held <= Budget::SharedBytes(limits_) / 4;
      if (tensor.keep) kept_bytes_ += held;
      // The request's own spelling may be kept too, as the key by which the tensor is found.
      const v1::BatchItem& message = inputs_->request.tensors(index);
      kept_bytes_ += tensor.recipe.capacity() + (message.has_spec() ? message.ByteSizeLong() : 0);
    }
    // A cursor builds its tables when it is first read, and frees them with its reader.
    passing_bytes_ =
        std::max(passing_bytes_, cost.cursor_bytes + (tensor.keep ? 0 : cost.generator_bytes));
    return absl::OkStatus();
  }

  // Frees the latest tensor, if it is too large to keep beside another.
  void SetAsidePassingTensor() {
    Tensor* tensor = inputs_->runs.back().tensor;
    if (tensor->keep) return;
    tensor->generator.reset();
    for (auto run = inputs_->runs.rbegin(); run != inputs_->runs.rend() && run->tensor == tensor;
         ++run) {
      run->reader.reset();
    }
    rebuilds_ = task_.in_order = true;
  }

  absl::Status Open(Run& run) {
    const v1::BatchItem& message = inputs_->request.tensors(run.first_item);
    Tensor& tensor = *run.tensor;
    TensorSelection selection;
    std::optional<Generator>& generator = tensor.generator;
    if (!generator) {
      TW_RETURN_IF_ERROR(ReadTensorOf(message, inputs_->attached, selection));
      TW_ASSIGN_OR_RETURN(generator, Generator::Create(std::move(selection.spec)));
    }
    if (tensor.recipe.empty()) {
      tensor.recipe = FormatRecipe(generator->spec(), kHeaderElideAbove);
      tensor.warnings = std::move(selection.warnings);
    }
    TW_RETURN_IF_ERROR(ReadPartOf(message, generator->spec().shape, selection));
    TW_ASSIGN_OR_RETURN(run.reader, generator->Open(selection.window));
    return absl::OkStatus();
  }

  // In a task that is filled in order, only one reader at a time holds its cursor or rebuilt
  // tables.
  absl::Status TurnTo(size_t index) {
    Run& run = inputs_->runs[index];
    for (; current_run_ < index; ++current_run_) {
      Run& done = inputs_->runs[current_run_];
      done.reader.reset();
      if (rebuilds_ && !done.tensor->keep && done.tensor != run.tensor) {
        done.tensor->generator.reset();
      }
    }
    return run.reader ? absl::OkStatus() : Open(run);
  }

  // The last item left a sequential reader where it ended.
  uint64_t WorkAlreadyDone(const Reader& reader, const Range& range) const {
    const Item& last = items_.back();
    const uint64_t end = last.first + last.bytes / last.element_bytes;
    if (!reader.sequential() || last.bytes == 0 || range.first < end || !IsContiguous(reader)) {
      return 0;
    }
    return reader.cost({end - 1, 1}).work;
  }

  static std::unique_ptr<v1::BatchHeader> MakeBatchHeader(const v1::BatchItem& message,
                                                          const Tensor& tensor,
                                                          const Reader& reader) {
    auto header = std::make_unique<v1::BatchHeader>();
    header->set_recipe(tensor.recipe);
    if (message.part_case() != v1::BatchItem::PART_NOT_SET) {
      header->set_slice(FormatSlice(reader.window()));
    }
    header->mutable_shape()->Add(reader.shape().begin(), reader.shape().end());
    header->set_byte_size(reader.byte_size());
    for (const std::string& warning : tensor.warnings) header->add_warnings(warning);
    return header;
  }

  uint64_t MemoryBytes() const { return kept_bytes_ + passing_bytes_; }

  void Finish() {
    first_recipe_ = items_.front().header->recipe();
    task_.memory_bytes = MemoryBytes();
    task_.work = static_cast<uint64_t>(work_);
    task_.block_elements = task_.chunk_elements = std::max(chunk_bytes_, kSmallBlockBytes);
    task_.cut = [this](uint64_t first, size_t bytes) { return Cut(first, bytes); };
    if (rebuilds_) {
      SetAsidePassingTensor();
      task_.lane = Lane::kHeavy;
      task_.memory_bytes = std::min(task_.memory_bytes + compiling_.memory_bytes,
                                    Budget::SharedBytes(limits_) - task_.sink_bytes);
      return;
    }
    // The readers have all that is needed.
    inputs_->by_recipe.clear();
    inputs_->by_spec.clear();
    inputs_->attached = {};
    v1::GenerateTensorsRequest().Swap(&inputs_->request);
    if (task_.work <= kInlineWork && task_.count <= kSmallBlockBytes) task_.lane = Lane::kInline;
  }

  size_t ItemAt(uint64_t position) const {
    return std::ranges::upper_bound(items_, position, {}, &Item::position) - items_.begin() - 1;
  }

  // Takes items until the block is full of bytes, of work or of headers.
  Extent Cut(uint64_t first, size_t room) const {
    room = std::min(room, chunk_bytes_);
    Extent extent;
    uint64_t block_work = 0;
    size_t pieces_bytes = 0;
    for (size_t i = ItemAt(first); i < items_.size(); ++i) {
      const Item& item = items_[i];
      const uint64_t done = item.bytes_before(first);
      size_t bytes = std::min<uint64_t>({item.bytes - done, item.block_bytes, room - extent.bytes});
      bytes -= bytes % item.element_bytes;
      if (bytes == 0 && done < item.bytes) {
        if (extent.count > 0) break;
        bytes = item.element_bytes;
      }
      const auto work = static_cast<uint64_t>(absl::uint128(item.work) * bytes /
                                              std::max<uint64_t>(item.bytes, 1));
      pieces_bytes += kPieceBytes + item.header_bytes;
      if (extent.count > 0 && (work > kBlockWork - block_work || pieces_bytes > kMaxPiecesBytes)) {
        break;
      }
      extent = {.count = item.position + 1 + done + bytes - first, .bytes = extent.bytes + bytes};
      block_work += work;
      if (done + bytes < item.bytes || extent.bytes >= room || block_work >= kBlockWork) break;
    }
    return extent;
  }

  const Limits limits_;
  const Resources compiling_;
  const size_t chunk_bytes_;
  std::unique_ptr<Inputs> inputs_ = std::make_unique<Inputs>();
  std::vector<Item> items_;
  std::string first_recipe_;
  FillTask task_;

  absl::uint128 work_ = 0;
  uint64_t kept_bytes_ = 0;     // Held throughout.
  uint64_t passing_bytes_ = 0;  // The most that one reader holds while it has its turn.
  bool rebuilds_ = false;
  size_t current_run_ = 0;
};

Batch::Batch(v1::GenerateTensorsRequest request, const Resources& compiling, const Limits& limits)
    : impl_(std::make_unique<Impl>(std::move(request), compiling, limits)) {}
Batch::~Batch() = default;

absl::StatusOr<bool> Batch::Advance(Resources& needs) { return impl_->Advance(needs); }
const FillTask& Batch::task() const { return impl_->task(); }
const std::string& Batch::first_recipe() const { return impl_->first_recipe(); }
void Batch::ReleaseTensors() { impl_->ReleaseTensors(); }

absl::Status Batch::Fill(uint64_t first, std::span<std::byte> out,
                         const Cancellation& cancellation) {
  return impl_->Fill(first, out, cancellation);
}

void Batch::AddPieces(uint64_t first, uint64_t count, v1::GenerateTensorsResponse& response) {
  impl_->AddPieces(first, count, response);
}

}  // namespace tensorwell::server
