#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"
#include "tensorwell/v1/distribution.pb.h"

// Converts v1::Distribution, v1::Step and v1::Profile by reflection, so that a new distribution
// needs no code here. Each has a field for every Signature. That field's message has a field for
// every Parameter, and one more, `NAME_tensor`, where the parameter may be a tensor.
namespace tensorwell::internal {

// `what` is "distribution", "step" or "profile".
absl::Status WriteCall(Call call, std::span<const Signature> signatures, std::string_view what,
                       std::optional<size_t> elide_above, google::protobuf::Message& choice);

// Empty if `choice` has no field set.
absl::StatusOr<std::optional<Call>> ReadCall(const google::protobuf::Message& choice,
                                             std::span<const Signature> signatures);

// Those two, for a distribution and its steps.
absl::Status WriteDistribution(Distribution distribution, std::optional<size_t> elide_above,
                               v1::Distribution& message);
absl::StatusOr<std::optional<Distribution>> ReadDistribution(const v1::Distribution& message);

// A tensor that has only its hash comes back elided.
absl::StatusOr<ParameterTensor> ReadTensor(const v1::ParameterTensor& message);

}  // namespace tensorwell::internal
