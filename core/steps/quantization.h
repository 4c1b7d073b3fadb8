#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/steps/step.h"

// quantize, scales and dequantize: three views of one mechanism, of which a scheme is a preset.
namespace tensorwell::internal {

struct Quantization {
  enum class Rule { kFloor, kUp, kNearest };

  QuantizedPart part = QuantizedPart::kData;
  DType element;
  DType scale;
  Rule rule = Rule::kNearest;
  bool square = false;  // Blocks are as high as they are wide, and otherwise one row high.
  uint64_t group = 0;   // Their width, or 0 for a whole row.
  float tensor_scale = 1;

  // The element type's greatest value.
  float top() const;

  // The shape of the scales of a source that has enough axes.
  Shape ScalesShape(const Shape& source) const;
};

inline bool IsQuantizingStep(const Step& step) {
  return RowOfStep(step).quantized_part != QuantizedPart::kNone;
}

// Checks the options of such a step, which has been through CheckCall, and drops those that only
// repeat the scheme.
absl::StatusOr<Quantization> ReadQuantization(Arguments arguments, QuantizedPart part);

// Checks the step against the tensor that it is to make, and gives the shape of its source.
absl::StatusOr<Shape> SourceShape(const Quantization& quantization, Step& step, DType dtype,
                                  const Shape& shape);

// `source` is float32, of that shape.
SharedSource NewQuantizer(const Quantization& quantization, const Shape& shape,
                          SharedSource source);

}  // namespace tensorwell::internal
