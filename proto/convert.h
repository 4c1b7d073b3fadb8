#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/window.h"
#include "tensorwell/proto/elision.h"
#include "tensorwell/v1/tensor_service.pb.h"

// The one conversion between messages and core types. It checks form, and leaves meaning to
// Generator::Create. A field, enum value, call or argument that this release lacks is
// UNIMPLEMENTED.
namespace tensorwell {

// How a message spells its distribution, steps and profile.
enum class CallForm {
  kByName,  // As v1::Call.
  kTyped,   // As v1::Distribution and v1::Profile if they can hold the spec, and otherwise by name.
};

// Refuses an unknown call or argument, and a name that is not UTF-8. A tensor with more than
// `elide_above` values is written as its shape and hash.
absl::StatusOr<v1::Spec> ToProto(const Spec& spec, std::optional<size_t> elide_above = std::nullopt,
                                 CallForm form = CallForm::kByName);
absl::StatusOr<Spec> FromProto(const v1::Spec& message);

v1::Window ToProto(const Window& window, std::optional<size_t> elide_above = std::nullopt);
absl::StatusOr<Window> FromProto(const v1::Window& message);

v1::Range ToProto(const Range& range);
absl::StatusOr<Range> FromProto(const v1::Range& message);

v1::Counter ToProto(const Counter& counter);

// What a request asks for, whichever way it was spelt.
struct TensorSelection {
  Spec spec;  // With the request's `parameter_tensors` in the places that name them.
  Window window;
  Range range;
  std::vector<std::string> warnings;  // Of its recipe.
  CallForm form = CallForm::kTyped;   // The form that its header must take.
};
absl::StatusOr<TensorSelection> FromProto(const v1::GenerateTensorRequest& message);
absl::StatusOr<TensorSelection> FromProto(const v1::DigestTensorRequest& message);

// A request's `parameter_tensors`, read once however many specs name them. Not thread-safe.
class AttachedTensors {
 public:
  static absl::StatusOr<AttachedTensors> Read(
      const google::protobuf::RepeatedPtrField<v1::ParameterTensor>& messages);

  // The size of the tensors that a spec and its operands name, each as often as it is named.
  uint64_t NamedBytes(const Spec& spec);

  // Puts a tensor in the place of each argument that names it. That may copy NamedBytes.
  absl::Status FillIn(Spec& spec);

 private:
  absl::StatusOr<ParameterTensor*> Find(const ParameterTensor& elided);

  std::vector<ParameterTensor> unhashed_;
  std::map<std::string, ParameterTensor> by_hash_;
};

// The two halves of a batch's item. The first sets `warnings`, `form` and a `spec` that is still to
// be filled in, and the second `window` and `range`, for a tensor of `shape`.
absl::Status ReadTensorOf(const v1::BatchItem& item, TensorSelection& selection);
absl::Status ReadPartOf(const v1::BatchItem& item, const Shape& shape, TensorSelection& selection);

// The header for a resolved range of `reader`.
absl::StatusOr<v1::Header> MakeHeader(const Reader& reader, const Range& range,
                                      CallForm form = CallForm::kByName);

}  // namespace tensorwell
