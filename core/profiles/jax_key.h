#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/profiles/definition.h"

namespace tensorwell::internal::profiles {

// A Threefry key of JAX's, as it draws `width` bits for each of a tensor's elements.
class JaxKey {
 public:
  // From the seed and the options.
  static absl::StatusOr<JaxKey> Read(ProfileContext& context, int width);

  // split(key, count)[index].
  JaxKey Split(uint32_t index, uint32_t count = 2) const;

  // The bits of the tile's elements, up to its padding, where a group has kElements: 4, or 2 for
  // complex numbers. They are the low `width` of each result. Unsigned is uint64_t for a width
  // of 64.
  template <size_t kElements = kGroupScalars, class Unsigned>
  void Draw(const Tile& tile, Unsigned* bits) const;

 private:
  JaxKey FoldIn(uint32_t data) const;

  uint64_t key_ = 0;
  bool partitionable_ = true;
  int width_ = 0;
  uint64_t element_count_ = 0;
};

}  // namespace tensorwell::internal::profiles
