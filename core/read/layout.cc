#include "tensorwell/core/read/layout.h"

namespace tensorwell::internal {

// Products wrap, which matters only for an empty tensor, and that is never read.
Layout::Layout(const Window& window, std::span<const int64_t> shape, size_t scalars_per_element)
    : run_length_(scalars_per_element) {
  uint64_t pitch = scalars_per_element;
  size_t axis = shape.size();
  for (auto slice = window.rbegin(); slice != window.rend(); ++slice) {
    if (slice->new_axis) continue;
    const auto count = static_cast<uint64_t>(slice->count.value_or(0));
    const uint64_t stride = pitch * static_cast<uint64_t>(slice->step);
    origin_ += pitch * static_cast<uint64_t>(slice->start.value_or(0));
    pitch *= static_cast<uint64_t>(shape[--axis]);
    if (count <= 1) continue;
    if (axes_.empty() && stride == run_length_) {
      run_length_ *= count;
    } else if (!axes_.empty() &&
               stride == axes_.back().count * static_cast<uint64_t>(axes_.back().stride)) {
      axes_.back().count *= count;
    } else {
      axes_.push_back({count, static_cast<int64_t>(stride)});
    }
  }
}

Runs Layout::RunsAt(uint64_t first, uint64_t count) const {
  if (axes_.empty()) return {.first = origin_ + first, .length = count};
  const uint64_t skipped = first % run_length_;
  const uint64_t run = first / run_length_;
  uint64_t start = origin_ + skipped;
  uint64_t rest = run;
  for (const Axis& axis : axes_) {
    start += rest % axis.count * static_cast<uint64_t>(axis.stride);
    rest /= axis.count;
  }
  if (skipped != 0 || count < run_length_) {
    return {.first = start, .length = std::min(count, run_length_ - skipped)};
  }
  const Axis& inner = axes_.front();
  return {.first = start,
          .length = run_length_,
          .count = std::min(count / run_length_, inner.count - run % inner.count),
          .stride = static_cast<uint64_t>(inner.stride)};
}

Layout::Bounds Layout::BoundsOf(uint64_t first, uint64_t count) const {
  const uint64_t last = first + count - 1;
  const bool one_run = first / run_length_ == last / run_length_;
  Bounds bounds{origin_ + (one_run ? first % run_length_ : 0),
                origin_ + (one_run ? last % run_length_ + 1 : run_length_)};
  uint64_t from = first / run_length_;
  uint64_t to = last / run_length_;
  for (const Axis& axis : axes_) {
    // An axis is covered whole if the range carries into the next.
    const bool whole = from / axis.count != to / axis.count;
    const auto stride = static_cast<uint64_t>(axis.stride);
    const uint64_t front = (whole ? 0 : from % axis.count) * stride;
    const uint64_t back = (whole ? axis.count - 1 : to % axis.count) * stride;
    bounds.lowest += axis.stride > 0 ? front : back;
    bounds.end += axis.stride > 0 ? back : front;
    from /= axis.count;
    to /= axis.count;
  }
  return bounds;
}

}  // namespace tensorwell::internal
