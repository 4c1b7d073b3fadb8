#include "tensorwell/client/protocol/request.h"

#include <algorithm>
#include <utility>

#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/wire.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/elision.h"

namespace tensorwell::client_internal {
namespace {

// Without parameter tensors, a batch passes the 1 MiB that proxies allow by default. With them, it
// passes a server's default limit.
constexpr size_t kMaxTextBytes = 1'000'000;
constexpr size_t kMaxParameterBytes = size_t{60} << 20;
constexpr size_t kFramingBytesPerItem = 40;
// Protobuf's limit, less room for the small fields.
constexpr size_t kMaxRequestBytes = INT32_MAX - kMaxTextBytes;

// The numbers of fields in tensor_service.proto. A BatchItem and a DigestTensorRequest number
// theirs as a GenerateTensorRequest does.
struct SingleField {
  enum { kRecipe = 2, kWindow, kSlice, kRange, kParameters, kChunkBytes, kHeartbeat };
};
struct BatchField {
  enum { kItems = 1, kParameters, kChunkBytes, kHeartbeat };
};
struct DigestField {
  enum { kDigest = 1, kHeartbeat };
};

// Whether the window is all of its tensor, and so need not be sent.
bool IsWhole(const Reader& reader) {
  return std::ranges::equal(reader.window(), reader.generator().spec().shape,
                            [](const AxisSlice& axis, int64_t size) {
                              return axis == AxisSlice{.start = 0, .count = size};
                            });
}

std::string EncodeWindow(const Window& window) {
  std::string message;
  for (const AxisSlice& slice : window) {
    std::string axis;
    if (slice.start) WriteVarint(1, *slice.start, axis);
    if (slice.count) WriteVarint(2, *slice.count, axis);
    WriteVarint(3, slice.step, axis);
    if (slice.drop) WriteVarint(4, 1, axis);
    if (slice.new_axis) WriteVarint(5, 1, axis);
    if (slice.indices) {
      std::string array;
      WritePackedVarints(1, slice.indices->shape(), array);
      WriteBytes(2, RawBytes(slice.indices->values()), array);
      WriteBytes(6, array, axis);
    }
    if (slice.leading) WriteVarint(7, 1, axis);
    WriteBytes(1, axis, message);
  }
  return message;
}

// Leaves out a range that is the whole window.
void WriteRange(const Reader& reader, const Range& range, std::string& message) {
  if (range == Range{0, reader.element_count()}) return;
  std::string fields;
  WriteVarint(1, range.first, fields);
  WriteVarint(2, range.count.value_or(0), fields);
  WriteBytes(SingleField::kRange, fields, message);
}

bool IsSameAxis(const HeaderAxis& theirs, const AxisSlice& slice) {
  HeaderAxis ours{slice.start.value_or(0),
                  slice.count.value_or(0),
                  slice.step,
                  slice.drop,
                  slice.new_axis,
                  slice.leading};
  if (slice.indices) {
    const std::span<const int64_t> values = slice.indices->values();
    ours.index_shape = slice.indices->shape();
    if (values.size() > kHeaderElideAbove) {
      ours.index_sha256 = Sha256Hex(std::as_bytes(values));
    } else {
      ours.indices.assign(values.begin(), values.end());
    }
  }
  return theirs == ours;
}

// One window has several texts, as with any step for a single index.
bool IsSameSlice(const std::string& theirs, const std::string& ours, const Shape& shape) {
  if (theirs == ours) return true;
  if (theirs.empty() || ours.empty()) return false;
  const absl::StatusOr<Window> their_window = ParseSlice(theirs, shape);
  const absl::StatusOr<Window> our_window = ParseSlice(ours, shape);
  return their_window.ok() && our_window.ok() && *their_window == *our_window;
}

}  // namespace

CallRequest::CallRequest(const Reader& reader, const Range& range)
    : items_{{&reader, range, FormatRecipe(reader.generator().spec(), kHeaderElideAbove)}} {
  AddParameters(NewParameters(items_[0]));
}

// Those that the item's recipe may name by their hashes, and that the request does not hold yet. A
// list cannot show the shape of every empty tensor.
std::vector<const ParameterTensor*> CallRequest::NewParameters(const Item& item) const {
  std::vector<const ParameterTensor*> tensors;
  std::set<std::string_view> hashes;
  internal::ForEachParameterTensor(
      item.reader->generator().spec(), [&](const ParameterTensor& tensor) {
        const bool is_named = tensor.values().empty() || tensor.values().size() > kHeaderElideAbove;
        if (is_named && !parameter_hashes_.contains(tensor.sha256()) &&
            hashes.insert(tensor.sha256()).second) {
          tensors.push_back(&tensor);
        }
      });
  return tensors;
}

void CallRequest::AddParameters(const std::vector<const ParameterTensor*>& tensors) {
  for (const ParameterTensor* tensor : tensors) {
    parameter_hashes_.insert(tensor->sha256());
    parameters_.push_back(tensor);
    parameter_bytes_ += tensor->values().size_bytes();
  }
}

// A server allows a batch few fields for each item, so its windows go as text. That cannot show the
// shape of an array without values.
bool CallRequest::FitInBatch(Item& item) {
  const Window& window = item.reader->window();
  const auto is_unfit = [](const AxisSlice& axis) {
    return axis.indices &&
           (axis.indices->values().empty() || axis.indices->values().size() > kMaxTextBytes);
  };
  if (std::ranges::any_of(window, is_unfit)) return false;
  if (!IsWhole(*item.reader)) item.slice = FormatSlice(window);
  const size_t bytes = text_bytes_ + item.recipe.size() + item.slice.size() + kFramingBytesPerItem;
  if (bytes > kMaxTextBytes) return false;
  text_bytes_ = bytes;
  return true;
}

bool CallRequest::Add(const Reader& reader, const Range& range) {
  if (items_.size() == kMaxBatchItems || (text_bytes_ == 0 && !FitInBatch(items_[0]))) return false;
  const Spec& spec = reader.generator().spec();
  const bool repeats = &items_.back().reader->generator().spec() == &spec;
  Item item{&reader, range, repeats ? items_.back().recipe : FormatRecipe(spec, kHeaderElideAbove)};

  // The first item's parameters may be of any size, so that the items which share them can follow.
  const std::vector<const ParameterTensor*> tensors = NewParameters(item);
  size_t parameter_bytes = parameter_bytes_;
  for (const ParameterTensor* tensor : tensors) parameter_bytes += tensor->values().size_bytes();
  if (!tensors.empty() && parameter_bytes > kMaxParameterBytes) return false;
  if (!FitInBatch(item)) return false;
  AddParameters(tensors);
  items_.push_back(std::move(item));
  return true;
}

absl::Status CallRequest::WriteParameters(uint64_t field, std::string& message) const {
  if (message.size() + parameter_bytes_ > kMaxRequestBytes) {
    return absl::ResourceExhaustedError(
        "dist and the index have more than 2 GiB of arrays, which no request can hold; generate "
        "in-process");
  }
  message.reserve(message.size() + parameter_bytes_ +
                  (parameters_.size() + 1) * kFramingBytesPerItem);
  for (const ParameterTensor* tensor : parameters_) {
    const std::string_view values = RawBytes(tensor->values());
    std::string start;
    WritePackedVarints(1, tensor->shape(), start);
    WriteLength(3, values.size(), start);
    WriteLength(field, start.size() + values.size(), message);
    (message += start) += values;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CallRequest::EncodeSingle() const {
  const Item& item = items_[0];
  std::string message;
  WriteBytes(SingleField::kRecipe, item.recipe, message);
  if (!IsWhole(*item.reader)) {
    WriteBytes(SingleField::kWindow, EncodeWindow(item.reader->window()), message);
  }
  WriteRange(*item.reader, item.range, message);
  TW_RETURN_IF_ERROR(WriteParameters(SingleField::kParameters, message));
  return message;
}

absl::StatusOr<std::string> CallRequest::Encode(const Delivery& delivery) const {
  if (!is_batch()) {
    TW_ASSIGN_OR_RETURN(std::string message, EncodeSingle());
    WriteVarint(SingleField::kChunkBytes, delivery.chunk_bytes, message);
    WriteDouble(SingleField::kHeartbeat, delivery.heartbeat.count(), message);
    return message;
  }
  std::string message;
  std::string fields;
  for (const Item& item : items_) {
    fields.clear();
    WriteBytes(SingleField::kRecipe, item.recipe, fields);
    if (!item.slice.empty()) WriteBytes(SingleField::kSlice, item.slice, fields);
    WriteRange(*item.reader, item.range, fields);
    WriteBytes(BatchField::kItems, fields, message);
  }
  TW_RETURN_IF_ERROR(WriteParameters(BatchField::kParameters, message));
  WriteVarint(BatchField::kChunkBytes, delivery.chunk_bytes, message);
  WriteDouble(BatchField::kHeartbeat, delivery.heartbeat.count(), message);
  return message;
}

absl::StatusOr<std::string> CallRequest::EncodeDigest(const Delivery& delivery) const {
  TW_ASSIGN_OR_RETURN(const std::string digest, EncodeSingle());
  std::string message;
  WriteDouble(DigestField::kHeartbeat, delivery.heartbeat.count(), message);
  WriteBytes(DigestField::kDigest, digest, message);
  return message;
}

absl::Status CallRequest::CheckHeader(const Header& header, size_t index) const {
  const Item& item = items_[index];
  const Reader& reader = *item.reader;
  if (const std::string ours = RecipeInHeader(item.recipe); header.recipe != ours) {
    return Disagreement("spec", header.recipe, ours);
  }
  if (header.shape != reader.shape()) {
    return Disagreement("shape", FormatShape(header.shape), FormatShape(reader.shape()));
  }
  if (header.byte_size != reader.byte_size()) {
    return Disagreement("byte size", std::to_string(header.byte_size),
                        std::to_string(reader.byte_size()));
  }
  if (is_batch() ? IsSameSlice(header.slice, item.slice, reader.generator().spec().shape)
                 : std::ranges::equal(header.window, reader.window(), IsSameAxis)) {
    return absl::OkStatus();
  }
  return Disagreement("window", is_batch() ? header.slice : "another",
                      FormatSlice(reader.window()));
}

std::optional<absl::Status> CallRequest::NameItem(const absl::Status& refusal) const {
  const auto [index, cause] = SplitOffItem(refusal);
  if (!index || *index >= item_count()) return std::nullopt;
  const Item& item = items_[*index];
  const absl::Status failure =
      Annotate(absl::Status(refusal.code(), std::string(cause)), Quote(item.recipe));
  // A recipe's name comes last, where the quotation of a long one has ended.
  const std::optional<std::string>& name = item.reader->generator().spec().name;
  return name ? Annotate(failure, "tensor " + Quote(*name)) : failure;
}

}  // namespace tensorwell::client_internal
