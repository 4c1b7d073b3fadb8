#include "tensorwell/core/distributions/broadcast.h"

#include <algorithm>

namespace tensorwell::internal {

Broadcast::Broadcast(double value, bool single)
    : least_(single ? RoundParameter(value) : value), single_(single) {}

Broadcast::Broadcast(ParameterTensor tensor, IndexMap index, bool single)
    : Broadcast(tensor.values().empty() ? 1 : std::ranges::min(tensor.values()), single) {
  if (tensor.values().size() <= 1) return;
  tensor_ = std::move(tensor);
  index_ = std::move(index);
}

Broadcast::Broadcast(SharedSource operand, double least, double harmless, bool single)
    : least_(least), single_(single), operand_(std::move(operand)), harmless_(harmless) {}

void Broadcast::Load(const Tile& tile, float* out) const {
  if (operand_ != nullptr) {
    alignas(64) double values[kTileScalars];
    operand_->Sample(tile, reinterpret_cast<std::byte*>(values));
    FillUnwanted(tile, harmless_, values);
    std::transform(values, values + tile.padded_count() * kGroupScalars, out,
                   [](double value) { return static_cast<float>(value); });
    return;
  }
  const double* values = tensor_->values().data();
  index_.Load(tile, [values](uint64_t i) { return static_cast<float>(values[i]); }, out);
}

void Broadcast::Load(const Tile& tile, double* out) const {
  if (operand_ != nullptr) {
    operand_->Sample(tile, reinterpret_cast<std::byte*>(out));
    FillUnwanted(tile, harmless_, out);
  } else {
    const double* values = tensor_->values().data();
    index_.Load(tile, [values](uint64_t i) { return values[i]; }, out);
  }
  if (single_) std::transform(out, out + tile.padded_count() * kGroupScalars, out, RoundParameter);
}

}  // namespace tensorwell::internal
