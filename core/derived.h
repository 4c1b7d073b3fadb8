#pragma once

#include <optional>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/spec.h"

// Specs of the tensors that go with another. Each has a recipe of its own.
namespace tensorwell {

struct QuantizedSpecs {
  Spec data;                   // One value for each element.
  std::optional<Spec> packed;  // Two to a byte, for 4-bit data whose rows have an even length.
  Spec scales;                 // One for each block.
  Spec values;                 // The float32 that data and scales stand for.
};

// The quantisation of a float32 tensor. `scheme` is as in `quantize(...)`: "mxfp4",
// "int4(group=64)". If nvfp4's tensor_scale is left out, it is worked out from the greatest value
// that the distribution can make; where that is unknown or far above its usual values, it is asked
// for.
absl::StatusOr<QuantizedSpecs> Quantize(const Generator& source, std::string_view scheme);

// The int64 length of each row under the tensor's last `pad` step.
absl::StatusOr<Spec> PadLengths(const Generator& padded);

}  // namespace tensorwell
