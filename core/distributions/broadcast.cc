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
  if (operand_ == nullptr) {
    const double* values = tensor_->values().data();
    return index_.Load(tile, [values](uint64_t i) { return static_cast<float>(values[i]); }, out);
  }
  const LoadedOnce once(*this, tile);
  const double* values = (*once).loaded_;
  std::transform(values, values + tile.padded_count() * kGroupScalars, out,
                 [](double value) { return static_cast<float>(value); });
}

void Broadcast::Load(const Tile& tile, double* out) const {
  if (loaded_ != nullptr) {
    std::copy_n(loaded_, tile.padded_count() * kGroupScalars, out);
  } else if (operand_ != nullptr) {
    LoadOperand(tile, out);
  } else {
    const double* values = tensor_->values().data();
    index_.Load(tile, [values](uint64_t i) { return values[i]; }, out);
  }
  if (single_) std::transform(out, out + tile.padded_count() * kGroupScalars, out, RoundParameter);
}

void Broadcast::LoadOperand(const Tile& tile, double* out) const {
  operand_->Sample(tile, reinterpret_cast<std::byte*>(out));
  FillUnwanted(tile, harmless_, out);
}

LoadedOnce::LoadedOnce(const Broadcast& parameter, const Tile& tile) : parameter_(parameter) {
  if (parameter.operand_ == nullptr || parameter.loaded_ != nullptr) return;
  parameter.LoadOperand(tile, values_);
  loaded_.emplace(parameter).loaded_ = values_;
}

}  // namespace tensorwell::internal
