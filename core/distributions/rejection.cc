#include "tensorwell/core/distributions/rejection.h"

#include <algorithm>

namespace tensorwell::internal {
namespace {

using Words = uint32_t[kMaxPlanesPerTry][kTileScalars];

// Try `number`'s words for the given scalars of the tile. Each is picked out of its whole group.
void GatherTry(const Planes& planes, const PlaneSchedule& schedule, uint64_t number,
               const Tile& tile, const uint16_t* lanes, size_t count, Words& words) {
  alignas(64) uint64_t groups[kTileGroups];
  alignas(64) uint32_t whole_groups[kTileScalars];
  for (size_t done = 0; done < count; done += kTileGroups) {
    const Tile batch{.count = std::min(count - done, kTileGroups), .groups = groups};
    const uint16_t* batch_lanes = lanes + done;
    for (size_t i = 0; i < batch.count; ++i) groups[i] = tile.group(batch_lanes[i] / kGroupScalars);
    std::fill(groups + batch.count, groups + batch.padded_count(), groups[0]);
    for (size_t j = 0; j < schedule.count; ++j) {
      planes.Read(schedule.first + number * schedule.stride + j * schedule.step, batch,
                  whole_groups);
      for (size_t i = 0; i < batch.count; ++i) {
        words[j][done + i] = whole_groups[i * kGroupScalars + batch_lanes[i] % kGroupScalars];
      }
    }
  }
}

}  // namespace

template <class T>
void SampleByRejection(const Planes& planes, const PlaneSchedule& schedule, const Tile& tile,
                       const T* parameter, absl::FunctionRef<void(Try<T>&)> attempt, T* values) {
  alignas(64) Words words;
  for (size_t j = 0; j < schedule.count; ++j) {
    planes.Read(schedule.first + j * schedule.step, tile, words[j]);
  }
  // The padding gets its one try too, so that later passes find values there.
  Try<T> first{tile.padded_count() * kGroupScalars, words, parameter, values};
  attempt(first);
  first.count = tile.count * kGroupScalars;
  uint16_t lanes[kTileScalars];
  size_t count = ListRejected(first, [](size_t i) { return static_cast<uint16_t>(i); }, lanes);

  // The words past `count` are left from the first try. They are valid, and their results unused.
  alignas(64) T retry_parameter[kTileScalars];
  alignas(64) T retry_values[kTileScalars];
  for (uint64_t number = 1; count > 0; ++number) {
    GatherTry(planes, schedule, number, tile, lanes, count, words);
    Try<T> retry{count, words, nullptr, retry_values};
    if (parameter != nullptr) {
      for (size_t i = 0; i < RoundUp(count, 32); ++i) {
        retry_parameter[i] = parameter[lanes[std::min(i, count - 1)]];
      }
      retry.parameter = retry_parameter;
    }
    attempt(retry);
    for (size_t i = 0; i < count; ++i) values[lanes[i]] = retry_values[i];
    count = ListRejected(retry, [&](size_t i) { return lanes[i]; }, lanes);
  }
}

#define TW_INSTANTIATE(T)                                                                     \
  template void SampleByRejection(const Planes&, const PlaneSchedule&, const Tile&, const T*, \
                                  absl::FunctionRef<void(Try<T>&)>, T*)
TW_INSTANTIATE(float);
TW_INSTANTIATE(double);
TW_INSTANTIATE(uint32_t);
TW_INSTANTIATE(uint64_t);

}  // namespace tensorwell::internal
