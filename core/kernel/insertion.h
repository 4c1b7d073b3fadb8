#pragma once

#include <cstddef>
#include <cstdint>

namespace tensorwell::internal {

inline constexpr size_t kRowsTogether = 16;
inline constexpr size_t kMostInserted = 16;

// Finds where the `wanted` greatest keys are in each of kRowsTogether rows, in descending order,
// and with the first of equal keys first. Each lane of a vector has a row, so no branch depends on
// a key. `places` is in columns: row r has places[r], places[kRowsTogether + r], ...
void FindGreatestTogether(const int32_t* rows, size_t length, size_t wanted, int32_t* places);

}  // namespace tensorwell::internal
