#pragma once

#include <optional>

#include "tensorwell/core/call.h"
#include "tensorwell/core/element/parameters.h"
#include "tensorwell/core/operands/index_map.h"

namespace tensorwell::internal {

// A parameter's value for every scalar of a tensor: one number, or a tensor broadcast to its shape.
class Broadcast {
 public:
  // With `single`, values are rounded by RoundParameter.
  Broadcast(double value, bool single);

  Broadcast(ParameterTensor tensor, IndexMap index, bool single);

  // `operand` is float64, in the tensor's shape, and has no value below `least`. The scalars that
  // are not wanted take `harmless`.
  Broadcast(SharedSource operand, double least, double harmless, bool single);

  bool varies() const { return tensor_ || operand_ != nullptr; }
  const SharedSource& operand() const { return operand_; }  // Null if it is not one.

  // No value is below it. For a parameter that does not vary, it is the value.
  double least() const { return least_; }

  // The values for a tile's scalars, up to its padding. Only for a parameter that varies.
  void Load(const Tile& tile, double* out) const;
  void Load(const Tile& tile, float* out) const;

 private:
  friend class LoadedOnce;

  void LoadOperand(const Tile& tile, double* out) const;

  double least_;
  bool single_;
  std::optional<ParameterTensor> tensor_;
  IndexMap index_;
  SharedSource operand_;
  double harmless_ = 0;
  const double* loaded_ = nullptr;  // The operand's values for the one tile that will be asked for.
};

// A parameter for a sampler that loads it more than once for a tile. Reading an operand each time
// would make a chain of them take 2^depth.
class LoadedOnce {
 public:
  LoadedOnce(const Broadcast& parameter, const Tile& tile);
  LoadedOnce(const LoadedOnce&) = delete;
  LoadedOnce& operator=(const LoadedOnce&) = delete;

  const Broadcast& operator*() const { return loaded_ ? *loaded_ : parameter_; }

 private:
  const Broadcast& parameter_;
  std::optional<Broadcast> loaded_;
  alignas(64) double values_[kTileScalars];
};

}  // namespace tensorwell::internal
