#include "tensorwell/core/read/layout.h"

namespace tensorwell::internal {

// Products wrap, which matters only for an empty tensor, and that is never read.
Layout::Layout(const Window& window, std::span<const int64_t> shape, size_t scalars_per_element)
    : run_length_(scalars_per_element) {
  uint64_t pitch = scalars_per_element;
  size_t axis = shape.size();
  std::optional<Axis> leading;
  for (auto slice = window.rbegin(); slice != window.rend(); ++slice) {
    if (slice->new_axis) continue;
    const Axis next{.count = static_cast<uint64_t>(slice->count.value_or(0)),
                    .stride = static_cast<int64_t>(pitch * static_cast<uint64_t>(slice->step)),
                    .picks = slice->indices ? slice->indices->values().data() : nullptr};
    origin_ += pitch * static_cast<uint64_t>(slice->start.value_or(0));
    pitch *= static_cast<uint64_t>(shape[--axis]);
    if (slice->leading) {
      leading = next;
    } else {
      AddOuterAxis(next);
    }
  }
  if (!leading) return;
  AddOuterAxis(*leading);
  passes_ = std::max<uint64_t>(leading->count, 1);
}

void Layout::AddOuterAxis(const Axis& axis) {
  if (axis.count == 1) origin_ += axis.offset(0);
  if (axis.count <= 1) return;
  const auto stride = static_cast<uint64_t>(axis.stride);
  if (axis.picks == nullptr && axes_.empty() && stride == run_length_) {
    run_length_ *= axis.count;
  } else if (axis.picks == nullptr && !axes_.empty() && axes_.back().picks == nullptr &&
             stride == axes_.back().offset(axes_.back().count)) {
    axes_.back().count *= axis.count;
  } else {
    axes_.push_back(axis);
  }
}

bool Layout::ascending() const {
  return passes_ == 1 && std::ranges::all_of(axes_, [](const Axis& axis) {
           return axis.picks != nullptr ? std::is_sorted(axis.picks, axis.picks + axis.count)
                                        : axis.stride >= 0;
         });
}

Runs Layout::RunsAt(uint64_t first, uint64_t count) const {
  if (axes_.empty()) return {.first = origin_ + first, .length = count};
  const uint64_t skipped = first % run_length_;
  const uint64_t run = first / run_length_;
  uint64_t start = origin_ + skipped;
  uint64_t rest = run;
  for (const Axis& axis : axes_) {
    start += axis.offset(rest % axis.count);
    rest /= axis.count;
  }
  if (skipped != 0 || count < run_length_) {
    return {.first = start, .length = std::min(count, run_length_ - skipped)};
  }
  const Axis& inner = axes_.front();
  const uint64_t place = run % inner.count;
  return {.first = start - (inner.picks != nullptr ? inner.offset(place) : 0),
          .length = run_length_,
          .count = std::min(count / run_length_, inner.count - place),
          .stride = static_cast<uint64_t>(inner.stride),
          .picks = inner.picks != nullptr ? inner.picks + place : nullptr};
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
    uint64_t front = whole ? 0 : from % axis.count;
    uint64_t back = whole ? axis.count - 1 : to % axis.count;
    if (axis.picks != nullptr) {
      const auto [least, greatest] = std::minmax_element(axis.picks + front, axis.picks + back + 1);
      front = static_cast<uint64_t>(least - axis.picks);
      back = static_cast<uint64_t>(greatest - axis.picks);
    }
    bounds.lowest += axis.offset(axis.stride > 0 ? front : back);
    bounds.end += axis.offset(axis.stride > 0 ? back : front);
    from /= axis.count;
    to /= axis.count;
  }
  return bounds;
}

}  // namespace tensorwell::internal
