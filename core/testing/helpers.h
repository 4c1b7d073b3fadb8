#pragma once

// Reproducible random inputs for C++ tests, with any test framework. See
// docs/guide/random-inputs.md.
//
//   tensorwell::Cursor random(/*seed=*/42);
//   std::vector<float> x(random.Size(/*usually_at_most=*/100, /*max=*/10'000));
//   random.Fill(x, "normal(0,2)");
//   SCOPED_TRACE(random.last_recipe());

#include "tensorwell/core/testing/convert.h"      // IWYU pragma: export
#include "tensorwell/core/testing/convolution.h"  // IWYU pragma: export
#include "tensorwell/core/testing/cursor.h"       // IWYU pragma: export
