#pragma once

#include <cstddef>
#include <span>

#include "tensorwell/core/kernel/source.h"

namespace tensorwell::internal::profiles {

// A tensor whose first scalar was made from a spare value. `rest` is a sequence source of the
// others, and also says where the tensor ends.
Source WithFirstScalar(std::span<const std::byte> first, Source rest);

}  // namespace tensorwell::internal::profiles
