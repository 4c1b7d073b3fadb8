#pragma once

#include "absl/status/status.h"

namespace tensorwell::internal {

// Obeys TENSORWELL_VECTOR_TARGET, the first time. Fails, every time, if it names no usable target.
const absl::Status& ApplyVectorTargetVariable();

}  // namespace tensorwell::internal
