#pragma once

#include <string>

#include "tensorwell/core/stats.h"

namespace tensorwell::cli {

// Lines for people: the figures, and then a histogram.
std::string StatsAsText(const StatsCounter& counter, DType dtype);

// One JSON object, on one line.
std::string StatsAsJson(const StatsCounter& counter);

}  // namespace tensorwell::cli
