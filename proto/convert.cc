#include "tensorwell/proto/convert.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <limits>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/recipes/check.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"
#include "tensorwell/proto/calls.h"
#include "tensorwell/proto/typed_calls.h"

namespace tensorwell {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr std::pair<Engine, v1::Engine> kWireEngines[] = {
    {Engine::kPhilox4x32, v1::ENGINE_PHILOX4X32},
    {Engine::kThreefry2x32, v1::ENGINE_THREEFRY2X32},
    {Engine::kSplitMix64, v1::ENGINE_SPLITMIX64},
    {Engine::kXoroshiro128Plus, v1::ENGINE_XOROSHIRO128PLUS},
    {Engine::kMt19937, v1::ENGINE_MT19937},
    {Engine::kPhilox4x64, v1::ENGINE_PHILOX4X64},
    {Engine::kPcg64, v1::ENGINE_PCG64},
    {Engine::kArs7, v1::ENGINE_ARS7},
};

absl::Status Unknown(std::string_view what, int number, std::string_view where) {
  return absl::UnimplementedError(
      absl::StrFormat("%s %d of %s is unknown to this release; use a newer one, or leave it out",
                      what, number, where));
}

// Refuses an unknown field or enum value, at any depth.
absl::Status CheckKnown(const Message& message) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  if (const auto& unknown = reflection.GetUnknownFields(message); !unknown.empty()) {
    return Unknown("field", unknown.field(0).number(),
                   std::string(message.GetDescriptor()->full_name()));
  }
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
      const int value = reflection.GetEnumValue(message, field);
      if (field->enum_type()->FindValueByNumber(value) == nullptr) {
        return Unknown("value", value, std::string(field->full_name()));
      }
    } else if (field->cpp_type() != FieldDescriptor::CPPTYPE_MESSAGE) {
      continue;
    } else if (field->is_repeated()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i) {
        TW_RETURN_IF_ERROR(CheckKnown(reflection.GetRepeatedMessage(message, field, i)));
      }
    } else {
      TW_RETURN_IF_ERROR(CheckKnown(reflection.GetMessage(message, field)));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<DType> ReadDType(const v1::Spec& message) {
  if (message.dtype() == v1::DTYPE_STRING) {
    if (message.string_bytes() == 0 || message.string_bytes() > DType::kMaxStringBytes) {
      return Invalid("string_bytes is %d; with DTYPE_STRING give a length from 1 to %d",
                     message.string_bytes(), DType::kMaxStringBytes);
    }
    return DType::String(message.string_bytes());
  }
  if (message.string_bytes() != 0) {
    return Invalid("string_bytes is %d, but dtype is %s; leave it out, or use DTYPE_STRING",
                   message.string_bytes(), v1::DType_Name(message.dtype()));
  }
  if (message.dtype() == v1::DTYPE_UNSPECIFIED) return DType(DType::kFloat32);
  for (const DType dtype : NamedDTypes()) {
    if (dtype.row().wire == message.dtype()) return dtype;
  }
  return Unknown("value", message.dtype(), "tensorwell.v1.Spec.dtype");
}

void WriteIndices(const IndexArray& array, std::optional<size_t> elide_above,
                  v1::IndexArray& message) {
  message.mutable_shape()->Add(array.shape().begin(), array.shape().end());
  if (array.values().size() > elide_above.value_or(SIZE_MAX)) {
    message.set_sha256(Sha256Hex(std::as_bytes(array.values())));
  } else {
    message.mutable_values()->Add(array.values().begin(), array.values().end());
  }
}

absl::StatusOr<IndexArray> ReadIndices(const v1::IndexArray& message) {
  if (!message.sha256().empty())
    return Invalid("window: indices has a SHA-256; give its values instead");
  std::vector<int64_t> values(message.values().begin(), message.values().end());
  if (message.shape().empty()) return IndexArray(std::move(values));
  return IndexArray({message.shape().begin(), message.shape().end()}, std::move(values));
}

// Gives the spec's calls their canonical names, and refuses what the wire would change.
absl::Status CheckWritable(Spec& spec) {
  // On the wire, zero would mean 1.
  if (spec.version == 0) return Invalid("version is 0; versions start at 1");
  TW_RETURN_IF_ERROR(internal::CheckSeedSign(spec));
  if (spec.name && !internal::IsUtf8(*spec.name)) {
    return Invalid("name is %s, which is not UTF-8; encode it so", Quote(*spec.name));
  }
  if (spec.distribution) TW_RETURN_IF_ERROR(internal::CheckDistribution(*spec.distribution));
  if (!spec.profile) return absl::OkStatus();
  return internal::CheckCall(ProfileSignatures(), "profile", *spec.profile).status();
}

absl::StatusOr<Spec> ReadSpecMessage(const v1::Spec& message, std::vector<std::string>& warnings) {
  TW_RETURN_IF_ERROR(CheckKnown(message));
  Spec spec{.shape = {message.shape().begin(), message.shape().end()},
            .seed = message.seed(),
            .stream = message.stream(),
            .counter_offset = message.counter_offset(),
            .version = std::max<uint32_t>(message.version(), 1)};
  TW_ASSIGN_OR_RETURN(spec.dtype, ReadDType(message));
  if (message.has_name()) spec.name = message.name();
  for (const auto& [engine, on_wire] : kWireEngines) {
    if (message.engine() == on_wire) spec.engine = engine;
  }
  TW_RETURN_IF_ERROR(internal::ReadTypedCalls(message, spec));
  TW_RETURN_IF_ERROR(internal::ReadCalls(message, spec, warnings));
  return spec;
}

template <class Request>
absl::Status ReadSpec(const Request& request, TensorSelection& selection) {
  if (request.has_spec()) {
    TW_ASSIGN_OR_RETURN(selection.spec, ReadSpecMessage(request.spec(), selection.warnings));
    if (internal::HasCalls(request.spec())) selection.form = CallForm::kByName;
  } else if (request.tensor_case() == Request::kRecipe) {
    TW_ASSIGN_OR_RETURN(SpecFields fields, ParseRecipeFields(request.recipe()));
    selection.spec = fields.Over({});
    selection.warnings = std::move(fields.warnings);
  } else {
    return Invalid(R"(spec and recipe are both missing; give one, as in {"recipe": "f32[2,3]"})");
  }
  if (auto warning = internal::WarnOfSeed(selection.spec)) selection.warnings.push_back(*warning);
  return absl::OkStatus();
}

template <class Request>
absl::Status ReadPart(const Request& request, const Shape& shape, TensorSelection& selection) {
  if (request.part_case() == Request::kSlice) {
    TW_RETURN_IF_ERROR(CountElements(shape).status());
    TW_ASSIGN_OR_RETURN(selection.window, ParseSlice(request.slice(), shape));
  } else if (request.has_window()) {
    TW_ASSIGN_OR_RETURN(selection.window, FromProto(request.window()));
  }
  if (request.has_range()) {
    TW_ASSIGN_OR_RETURN(selection.range, FromProto(request.range()));
  }
  return absl::OkStatus();
}

template <class Request>
absl::StatusOr<TensorSelection> ReadSelection(const Request& request) {
  TW_ASSIGN_OR_RETURN(AttachedTensors attached, AttachedTensors::Read(request.parameter_tensors()));
  TensorSelection selection;
  TW_RETURN_IF_ERROR(ReadSpec(request, selection));
  TW_RETURN_IF_ERROR(attached.FillIn(selection.spec));
  TW_RETURN_IF_ERROR(ReadPart(request, selection.spec.shape, selection));
  return selection;
}

}  // namespace

absl::StatusOr<AttachedTensors> AttachedTensors::Read(
    const google::protobuf::RepeatedPtrField<v1::ParameterTensor>& messages) {
  AttachedTensors attached;
  for (const v1::ParameterTensor& message : messages) {
    TW_RETURN_IF_ERROR(CheckKnown(message));
    absl::StatusOr<ParameterTensor> tensor = internal::ReadTensor(message);
    if (!tensor.ok()) {
      return Annotate(tensor.status(),
                      absl::StrFormat("parameter_tensors[%d]", attached.unhashed_.size()));
    }
    attached.unhashed_.push_back(*std::move(tensor));
  }
  return attached;
}

absl::StatusOr<ParameterTensor*> AttachedTensors::Find(const ParameterTensor& elided) {
  for (const ParameterTensor& tensor : std::exchange(unhashed_, {})) {
    if (!tensor.elided()) by_hash_.emplace(tensor.sha256(), tensor);
  }
  const auto found = by_hash_.find(elided.sha256());
  if (found != by_hash_.end()) return &found->second;
  return Invalid("a parameter names a tensor with SHA-256 %s; send its values in parameter_tensors",
                 Quote(elided.sha256()));
}

uint64_t AttachedTensors::NamedBytes(const Spec& spec) {
  uint64_t bytes = 0;
  internal::ForEachParameterTensor(spec, [&](const ParameterTensor& wanted) {
    if (!wanted.elided()) return;
    if (const auto found = Find(wanted); found.ok()) bytes += (*found)->values().size_bytes();
  });
  return bytes;
}

absl::Status AttachedTensors::FillIn(Spec& spec) {
  const auto fill_in = [&](ParameterTensor& wanted) -> absl::Status {
    if (!wanted.elided()) return absl::OkStatus();
    TW_ASSIGN_OR_RETURN(ParameterTensor* const tensor, Find(wanted));
    // The hash covers only the values, so the shape is the argument's.
    if (tensor->shape() != wanted.shape()) {
      *tensor = ParameterTensor(wanted.shape(), {tensor->values().begin(), tensor->values().end()});
    }
    wanted = *tensor;
    return absl::OkStatus();
  };
  if (spec.profile) {
    for (Argument& argument : spec.profile->arguments) {
      if (auto* list = std::get_if<ParameterTensor>(&argument.value))
        TW_RETURN_IF_ERROR(fill_in(*list));
    }
  }
  return internal::ChangeParameterTensors(spec, fill_in);
}

absl::Status ReadTensorOf(const v1::BatchItem& item, TensorSelection& selection) {
  return ReadSpec(item, selection);
}

absl::Status ReadPartOf(const v1::BatchItem& item, const Shape& shape, TensorSelection& selection) {
  return ReadPart(item, shape, selection);
}

absl::StatusOr<v1::Spec> ToProto(const Spec& spec, std::optional<size_t> elide_above,
                                 CallForm form) {
  Spec checked = spec;
  TW_RETURN_IF_ERROR(internal::ChangeEachSpec(checked, CheckWritable));
  v1::Spec message;
  message.set_version(spec.version);
  message.set_dtype(static_cast<v1::DType>(spec.dtype.row().wire));
  if (spec.dtype.is_string()) {
    message.set_string_bytes(
        std::min<size_t>(spec.dtype.size(), std::numeric_limits<uint32_t>::max()));
  }
  message.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  message.set_seed(spec.seed);
  message.set_stream(spec.stream);
  message.set_counter_offset(spec.counter_offset);
  if (spec.name) message.set_name(*spec.name);
  for (const auto& [engine, on_wire] : kWireEngines) {
    if (spec.engine == engine) message.set_engine(on_wire);
  }
  if (form == CallForm::kByName || !internal::WriteTypedCalls(checked, elide_above, message)) {
    internal::WriteCalls(checked, elide_above, message);
  }
  return message;
}

absl::StatusOr<Spec> FromProto(const v1::Spec& message) {
  std::vector<std::string> warnings;
  return ReadSpecMessage(message, warnings);
}

v1::Window ToProto(const Window& window, std::optional<size_t> elide_above) {
  v1::Window message;
  for (const AxisSlice& slice : window) {
    v1::AxisSlice& axis = *message.add_axes();
    if (slice.start) axis.set_start(*slice.start);
    if (slice.count) axis.set_count(*slice.count);
    axis.set_step(slice.step);
    axis.set_drop(slice.drop);
    axis.set_new_axis(slice.new_axis);
    axis.set_leading(slice.leading);
    if (slice.indices) WriteIndices(*slice.indices, elide_above, *axis.mutable_indices());
  }
  return message;
}

absl::StatusOr<Window> FromProto(const v1::Window& message) {
  TW_RETURN_IF_ERROR(CheckKnown(message));
  Window window;
  for (const v1::AxisSlice& axis : message.axes()) {
    AxisSlice slice{.drop = axis.drop(), .new_axis = axis.new_axis(), .leading = axis.leading()};
    if (axis.has_indices()) {
      TW_ASSIGN_OR_RETURN(slice.indices, ReadIndices(axis.indices()));
    }
    if (axis.has_start()) slice.start = axis.start();
    if (axis.has_count()) slice.count = axis.count();
    if (axis.has_step()) slice.step = axis.step();
    window.push_back(slice);
  }
  return window;
}

v1::Range ToProto(const Range& range) {
  v1::Range message;
  message.set_first(range.first);
  if (range.count) message.set_count(*range.count);
  return message;
}

absl::StatusOr<Range> FromProto(const v1::Range& message) {
  TW_RETURN_IF_ERROR(CheckKnown(message));
  Range range{.first = message.first()};
  if (message.has_count()) range.count = message.count();
  return range;
}

v1::Counter ToProto(const Counter& counter) {
  v1::Counter message;
  message.set_stream(counter.stream);
  message.set_offset(counter.offset);
  return message;
}

absl::StatusOr<TensorSelection> FromProto(const v1::GenerateTensorRequest& message) {
  return ReadSelection(message);
}

absl::StatusOr<TensorSelection> FromProto(const v1::DigestTensorRequest& message) {
  return ReadSelection(message);
}

absl::StatusOr<v1::Header> MakeHeader(const Reader& reader, const Range& range, CallForm form) {
  const Generator& generator = reader.generator();
  v1::Header header;
  const std::string recipe = FormatRecipe(generator.spec(), kHeaderElideAbove);
  header.set_recipe(RecipeInHeader(recipe));
  if (recipe.size() <= kMaxHeaderRecipeBytes) {
    TW_ASSIGN_OR_RETURN(*header.mutable_spec(), ToProto(generator.spec(), kHeaderElideAbove, form));
  }
  header.mutable_shape()->Add(reader.shape().begin(), reader.shape().end());
  header.set_byte_size(reader.byte_size());
  *header.mutable_next_counter() = ToProto(generator.next_counter());
  *header.mutable_window() = ToProto(reader.window(), kHeaderElideAbove);
  *header.mutable_range() = ToProto(range);
  return header;
}

}  // namespace tensorwell
