#pragma once

#include <cstdint>

#include "tensorwell/core/dtypes/float_format.h"
#include "tensorwell/core/dtypes/types.h"
#include "tensorwell/core/element/lane.h"

// The stream's formulas on single values.
//
// They are shared with the vector kernels as text, which is included once in each namespace. A
// template would not do: it is compiled for the CPU of the place where it is defined.
namespace tensorwell::internal::element {

// clang-format off
#include "tensorwell/core/element/operators-inl.h"
#include "tensorwell/core/element/functions-inl.h"
#include "tensorwell/core/element/draws-inl.h"
#include "tensorwell/core/element/narrowing-inl.h"
// clang-format on

}  // namespace tensorwell::internal::element
