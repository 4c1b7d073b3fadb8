#pragma once

#include <cstdint>
#include <type_traits>

#include "tensorwell/core/dtype.h"
#include "tensorwell/core/kernel/tile_walk.h"

namespace tensorwell::internal {

// Calls `visit(T())`, where T is the C++ type that stores bool or an integer dtype. A signed
// scalar of fewer than 8 bits is stored without its sign extended.
template <class Visit>
decltype(auto) WithInteger(DType dtype, const Visit& visit) {
  return WithUnsigned(dtype.size(), [&]<class T>(T) {
    return dtype.is_signed_integer() ? visit(std::make_signed_t<T>{}) : visit(T{});
  });
}

}  // namespace tensorwell::internal
