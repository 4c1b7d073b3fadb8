#pragma once

// All that describes this build and the machine under it.

#include "tensorwell/core/resources.h"      // IWYU pragma: export
#include "tensorwell/core/vector_target.h"  // IWYU pragma: export
#include "tensorwell/core/version.h"        // IWYU pragma: export
