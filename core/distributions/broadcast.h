#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/kernel/source.h"

namespace tensorwell::internal {

// A parameter's value for every scalar of a tensor: one number, or a tensor broadcast to its shape.
class Broadcast {
 public:
  // With `single`, values are rounded by RoundParameter.
  Broadcast(double value, bool single);

  // Empty if NumPy would not broadcast `tensor` to `shape`.
  static std::optional<Broadcast> Of(ParameterTensor tensor, std::span<const int64_t> shape,
                                     size_t scalars_per_element, bool single);

  bool varies() const { return tensor_.has_value(); }

  // The least value: for a parameter that does not vary, the value.
  double least() const { return least_; }

  // The values for a tile's scalars, up to its padding. Only for a parameter that varies.
  void Load(const Tile& tile, double* out) const;
  void Load(const Tile& tile, float* out) const;

 private:
  struct Axis {
    uint64_t size;
    uint64_t stride;  // In the parameter; 0 where it is broadcast.
  };

  template <class T>
  void LoadTile(const Tile& tile, T* out) const;
  template <class T>
  void LoadRun(uint64_t first, size_t count, T* out) const;

  double least_;
  bool single_;
  std::optional<ParameterTensor> tensor_;
  std::vector<Axis> axes_;  // Innermost first.
};

// Rounds a parameter to float32, unless that would make it 0: gamma(1e-60) is still a gamma.
inline double RoundParameter(double value) {
  const auto rounded = static_cast<float>(value);
  return rounded == 0 ? value : rounded;
}

}  // namespace tensorwell::internal
