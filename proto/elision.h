#pragma once

#include <cstddef>

namespace tensorwell {

// A header names a parameter tensor or index array with more values than this by its SHA-256.
// Clients compare replicas by their headers' recipes, so the figure is part of the protocol.
inline constexpr size_t kHeaderElideAbove = 256;

}  // namespace tensorwell
