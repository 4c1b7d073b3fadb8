#include "tensorwell/server/admission/item_readers.h"

#include <algorithm>
#include <utility>

#include "tensorwell/core/recipe.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/bad_element.h"
#include "tensorwell/server/scheduler/limits.h"

namespace tensorwell::server {
namespace {

// The work of compiling, in Cost's units, for each byte that the generator then holds.
constexpr uint64_t kWorkPerTableByte = 10;
// A generator this small is never worth compiling twice.
constexpr uint64_t kSmallGeneratorBytes = 3 << 10;
// What is kept for each run, besides its reader.
constexpr uint64_t kRunBytes = 256;

bool SameWindow(const v1::BatchItem& a, const v1::BatchItem& b) {
  return a.part_case() == b.part_case() && a.slice() == b.slice() &&
         (!a.has_window() || a.window().SerializeAsString() == b.window().SerializeAsString());
}

}  // namespace

ItemReaders::ItemReaders(v1::GenerateTensorsRequest request, uint64_t keep_bytes)
    : request_(std::move(request)),
      item_count_(request_.tensors().size()),
      keep_bytes_(keep_bytes) {}

absl::Status ItemReaders::ReadParameterTensors() {
  google::protobuf::RepeatedPtrField<v1::ParameterTensor> messages;
  messages.Swap(request_.mutable_parameter_tensors());
  TW_ASSIGN_OR_RETURN(attached_, AttachedTensors::Read(messages));
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> ItemReaders::ReadNext() {
  const v1::BatchItem& item = request_.tensors(next_item_);
  next_tensor_ = &TensorOf(item);
  if (next_tensor_->generator) return 0;
  if (!unopened_) TW_RETURN_IF_ERROR(ReadTensorOf(item, unopened_.emplace()));
  return attached_.NamedBytes(unopened_->spec);
}

absl::StatusOr<ItemReaders::Opened> ItemReaders::OpenNext() {
  const int index = next_item_++;
  const v1::BatchItem& item = request_.tensors(index);  // BeginRun may free it.
  const bool has_window = item.part_case() != v1::BatchItem::PART_NOT_SET;
  Range range;
  if (item.has_range()) {
    TW_ASSIGN_OR_RETURN(range, FromProto(item.range()));
  }
  Tensor& tensor = *next_tensor_;
  if (index == 0 || runs_.back().tensor != &tensor ||
      !SameWindow(item, request_.tensors(index - 1))) {
    TW_RETURN_IF_ERROR(BeginRun(index, tensor));
  }
  const Reader& reader = *runs_.back().reader;
  TW_ASSIGN_OR_RETURN(range, reader.Resolve(range));
  return Opened{tensor, reader, runs_.size() - 1, range, has_window};
}

ItemReaders::Tensor& ItemReaders::TensorOf(const v1::BatchItem& item) {
  if (item_count_ == 1) return by_recipe_[""];  // A sole item needs no key, which may be large.
  if (!item.has_spec()) return by_recipe_[item.recipe()];
  const auto [entry, is_new] = by_spec_.try_emplace(item.spec().SerializeAsString());
  if (is_new) kept_bytes_ += entry->first.size();
  return entry->second;
}

absl::Status ItemReaders::BeginRun(int index, Tensor& tensor) {
  if (!runs_.empty() && runs_.back().tensor != &tensor) DropLatestUnlessKept();
  Run& run = runs_.emplace_back(Run{.first_item = index, .tensor = &tensor});
  const bool compiles = !tensor.generator;
  TW_RETURN_IF_ERROR(Open(run));
  const Cost cost = run.reader->cost({0, 0});
  kept_bytes_ += kRunBytes + cost.memory_bytes - cost.generator_bytes - cost.cursor_bytes;
  in_order_ |= run.reader->sequential();

  if (compiles) {
    const uint64_t held = cost.generator_bytes;
    if (held > kSmallGeneratorBytes) compile_work_ += absl::uint128(held) * kWorkPerTableByte;
    tensor.keep = held <= kSmallGeneratorBytes || kept_bytes_ + held <= keep_bytes_;
    if (tensor.keep) kept_bytes_ += held;
  }
  // A cursor builds its tables when it is first read, and frees them with its reader.
  transient_bytes_ =
      std::max(transient_bytes_, cost.cursor_bytes + (tensor.keep ? 0 : cost.generator_bytes));
  return absl::OkStatus();
}

absl::Status ItemReaders::Open(Run& run) {
  const v1::BatchItem& item = request_.tensors(run.first_item);
  Tensor& tensor = *run.tensor;
  std::optional<Generator>& generator = tensor.generator;
  TensorSelection selection;
  if (unopened_) {
    selection = *std::move(unopened_);
    unopened_.reset();
  } else if (!generator) {
    TW_RETURN_IF_ERROR(ReadTensorOf(item, selection));
  }
  TW_RETURN_IF_ERROR(attached_.FillIn(selection.spec));
  TW_RETURN_IF_ERROR(
      ReadPartOf(item, (generator ? generator->spec() : selection.spec).shape, selection));
  // A sole item is never compiled again, so its message need not take memory beside its tables.
  if (item_count_ == 1) FreeRequest();
  if (!generator) {
    TW_ASSIGN_OR_RETURN(generator, Generator::Create(std::move(selection.spec)));
    tensor.warnings = std::move(selection.warnings);
    tensor.form = selection.form;
  }
  TW_ASSIGN_OR_RETURN(run.reader, generator->Open(selection.window));
  return absl::OkStatus();
}

const std::string& ItemReaders::Recipe() {
  const Run& run = runs_.back();
  std::string& recipe = run.tensor->recipe;
  if (recipe.empty()) {
    recipe = RecipeInHeader(FormatRecipe(run.reader->generator().spec(), kHeaderElideAbove));
    kept_bytes_ += recipe.capacity();
  }
  return recipe;
}

void ItemReaders::DropLatestUnlessKept() {
  Tensor* tensor = runs_.back().tensor;
  if (tensor->keep) return;
  tensor->generator.reset();
  for (auto run = runs_.rbegin(); run != runs_.rend() && run->tensor == tensor; ++run) {
    run->reader.reset();
  }
  recompiles_ = in_order_ = true;
}

void ItemReaders::FinishOpening() {
  if (recompiles_) return DropLatestUnlessKept();
  // The readers hold all that they need.
  by_recipe_.clear();
  by_spec_.clear();
  FreeRequest();
}

void ItemReaders::FreeRequest() {
  attached_ = {};
  v1::GenerateTensorsRequest().Swap(&request_);
}

absl::StatusOr<const Reader*> ItemReaders::ReaderOf(size_t run) {
  Run& wanted = runs_[run];
  for (; in_order_ && current_run_ < run; ++current_run_) {
    Run& done = runs_[current_run_];
    done.reader.reset();
    if (recompiles_ && !done.tensor->keep && done.tensor != wanted.tensor) {
      done.tensor->generator.reset();
    }
  }
  if (!wanted.reader) TW_RETURN_IF_ERROR(Open(wanted));
  return &*wanted.reader;
}

absl::Status FillAdmitted(const Reader& reader, uint64_t first, std::span<std::byte> out,
                          const Cancellation& cancellation) {
  absl::Status status = reader.Fill(first, out, &cancellation);
  // The budget had room, so another try or another server may do better.
  if (IsOutOfMemory(status)) return absl::UnavailableError(status.message());
  return absl::IsInvalidArgument(status) ? Invalid("%s%s", kBadElement, status.message()) : status;
}

absl::Status AtItem(size_t index, const absl::Status& failure) {
  return TagWithLimit(LimitTag(failure), Annotate(failure, absl::StrFormat("tensors[%d]", index)));
}

}  // namespace tensorwell::server
