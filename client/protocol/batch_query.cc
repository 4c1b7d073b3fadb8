#include "tensorwell/client/protocol/batch_query.h"

#include <algorithm>
#include <charconv>
#include <set>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/convert.h"

namespace tensorwell::client_internal {
namespace {

// Without parameter tensors, a request passes the 1 MiB that proxies allow by default. With them,
// it passes a server's default limit.
constexpr size_t kMaxTextBytes = 1'000'000;
constexpr size_t kMaxParameterBytes = size_t{60} << 20;
constexpr size_t kFramingBytesPerItem = 40;

// The tensors that a recipe gives by their hashes.
std::vector<const ParameterTensor*> NamedTensors(const Spec& spec) {
  std::vector<const ParameterTensor*> tensors;
  if (!spec.distribution) return tensors;
  for (const Argument& argument : spec.distribution->arguments) {
    const auto* tensor = std::get_if<ParameterTensor>(&argument.value);
    if (tensor != nullptr && tensor->values().size() > kHeaderElideAbove) tensors.push_back(tensor);
  }
  return tensors;
}

// Lists cannot show the shape of an array without values.
bool FitsText(const Reader& reader) {
  const auto is_empty_array = [](const AxisSlice& axis) {
    return axis.indices && axis.indices->values().empty();
  };
  const auto is_empty_tensor = [](const Argument& argument) {
    const auto* tensor = std::get_if<ParameterTensor>(&argument.value);
    return tensor != nullptr && tensor->values().empty();
  };
  const std::optional<Distribution>& distribution = reader.generator().spec().distribution;
  return std::ranges::none_of(reader.window(), is_empty_array) &&
         !(distribution && std::ranges::any_of(distribution->arguments, is_empty_tensor));
}

// One window has several texts, as with any step for a single index.
bool IsSameSlice(const std::string& theirs, const std::string& ours, const Shape& shape) {
  if (theirs == ours) return true;
  if (theirs.empty() || ours.empty()) return false;
  const absl::StatusOr<Window> their_window = ParseSlice(theirs, shape);
  const absl::StatusOr<Window> our_window = ParseSlice(ours, shape);
  return their_window.ok() && our_window.ok() && *their_window == *our_window;
}

struct Item {
  const Reader* reader;
  Range range;
  std::string recipe;
  std::string slice;
};

absl::Status CheckAgreement(const v1::BatchHeader& header, const Item& item) {
  const Reader& reader = *item.reader;
  if (header.recipe() != item.recipe) return Disagreement("spec", header.recipe(), item.recipe);
  if (!std::ranges::equal(header.shape(), reader.shape())) {
    return Disagreement("shape", FormatShape(Shape(header.shape().begin(), header.shape().end())),
                        FormatShape(reader.shape()));
  }
  if (header.byte_size() != reader.byte_size()) {
    return Disagreement("byte size", std::to_string(header.byte_size()),
                        std::to_string(reader.byte_size()));
  }
  if (!IsSameSlice(header.slice(), item.slice, reader.generator().spec().shape)) {
    return Disagreement("window", header.slice(), item.slice);
  }
  return absl::OkStatus();
}

}  // namespace

struct BatchQuery::State {
  std::vector<Item> items;
  std::vector<const ParameterTensor*> parameters;
  std::set<std::string_view> parameter_hashes;
  size_t text_bytes = 0;
  size_t parameter_bytes = 0;
  v1::BatchPiece piece;  // Kept for its buffers.
};

BatchQuery::BatchQuery() : state_(std::make_unique<State>()) {}
BatchQuery::~BatchQuery() = default;

size_t BatchQuery::item_count() const { return state_->items.size(); }

bool BatchQuery::Add(const Reader& reader, const Range& range) {
  State& state = *state_;
  if (state.items.size() == kMaxBatchItems || !FitsText(reader)) return false;
  const Spec& spec = reader.generator().spec();
  const bool repeats =
      !state.items.empty() && &state.items.back().reader->generator().spec() == &spec;
  Item item{&reader, range,
            repeats ? state.items.back().recipe : FormatRecipe(spec, kHeaderElideAbove),
            IsWhole(reader) ? "" : FormatSlice(reader.window())};

  std::vector<const ParameterTensor*> tensors = NamedTensors(spec);
  std::erase_if(tensors, [&](const ParameterTensor* tensor) {
    return state.parameter_hashes.contains(tensor->sha256());
  });
  size_t parameter_bytes = state.parameter_bytes;
  for (const ParameterTensor* tensor : tensors) parameter_bytes += tensor->values().size_bytes();
  const size_t text_bytes =
      state.text_bytes + item.recipe.size() + item.slice.size() + kFramingBytesPerItem;
  // One item's own parameters may be of any size, so that the items which share them can follow.
  const bool too_many_parameters =
      !state.items.empty() && !tensors.empty() && parameter_bytes > kMaxParameterBytes;
  if (text_bytes > kMaxTextBytes || too_many_parameters || parameter_bytes > INT32_MAX / 2) {
    return false;
  }

  for (const ParameterTensor* tensor : tensors) {
    if (state.parameter_hashes.insert(tensor->sha256()).second) state.parameters.push_back(tensor);
  }
  state.text_bytes = text_bytes;
  state.parameter_bytes = parameter_bytes;
  state.items.push_back(std::move(item));
  return true;
}

std::string BatchQuery::Request(const Delivery& delivery) const {
  google::protobuf::Arena arena;
  auto& request = *v1::GenerateTensorsRequest::default_instance().New(&arena);
  for (const Item& item : state_->items) {
    v1::BatchItem& message = *request.add_tensors();
    message.set_recipe(item.recipe);
    if (!item.slice.empty()) message.set_slice(item.slice);
    if (item.range != Range{0, item.reader->element_count()}) {
      *message.mutable_range() = ToProto(item.range);
    }
  }
  for (const ParameterTensor* tensor : state_->parameters) {
    v1::ParameterTensor& message = *request.add_parameter_tensors();
    message.mutable_shape()->Add(tensor->shape().begin(), tensor->shape().end());
    message.mutable_raw_values()->assign(reinterpret_cast<const char*>(tensor->values().data()),
                                         tensor->values().size_bytes());
  }
  request.set_chunk_bytes(delivery.chunk_bytes);
  request.set_heartbeat_seconds(delivery.heartbeat.count());
  return request.SerializeAsString();
}

absl::StatusOr<Extent> BatchQuery::ReadPiece(const std::string& piece, size_t index,
                                             bool is_first) {
  v1::BatchPiece& message = state_->piece;
  if (!message.ParseFromString(piece)) return Malformed();
  if (message.index() != index) {
    return absl::DataLossError(
        absl::StrFormat("a piece has index %d, where %d was next", message.index(), index));
  }
  if (is_first) {
    if (!message.has_header()) return absl::DataLossError("a tensor's first piece has no header");
    TW_RETURN_IF_ERROR(CheckAgreement(message.header(), state_->items[index]));
  }
  return Extent{message.byte_offset(), message.byte_count()};
}

std::optional<absl::Status> BatchQuery::NameItem(const absl::Status& refusal) const {
  constexpr std::string_view kStart = "tensors[", kEnd = "]: ";
  const std::string_view text(refusal.message().data(), refusal.message().size());
  if (!text.starts_with(kStart)) return std::nullopt;
  size_t index = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + kStart.size(), text.data() + text.size(), index);
  const std::string_view rest = text.substr(stop - text.data());
  if (error != std::errc() || index >= item_count() || !rest.starts_with(kEnd)) return std::nullopt;
  return absl::Status(refusal.code(), absl::StrFormat("%s: %s", Quote(state_->items[index].recipe),
                                                      rest.substr(kEnd.size())));
}

}  // namespace tensorwell::client_internal
