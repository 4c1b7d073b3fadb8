// NumPy's basic indexing, as windows.

#include <algorithm>
#include <array>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/window.h"

namespace tensorwell {
namespace {

absl::StatusOr<AxisSlice> FromInteger(int64_t index, size_t axis, int64_t size) {
  if (index < -size || index >= size) {
    return Invalid("slice: index %d is outside axis %d, which has size %d; %s", index, axis, size,
                   size == 0 ? "use :" : absl::StrFormat("use %d to %d", -size, size - 1));
  }
  return AxisSlice{.start = index < 0 ? index + size : index, .drop = true};
}

absl::StatusOr<AxisSlice> FromSlice(const IndexItem& item, size_t axis, int64_t size) {
  const int64_t step = item.step.value_or(1);
  if (step == 0) return Invalid("slice: step is 0 on axis %d; use any other step", axis);
  const int64_t lowest = step > 0 ? 0 : -1;
  const int64_t highest = step > 0 ? size : size - 1;
  const auto clip = [&](std::optional<int64_t> index, int64_t fallback) {
    return index ? std::clamp(*index < 0 ? *index + size : *index, lowest, highest) : fallback;
  };
  const int64_t start = clip(item.start, step > 0 ? lowest : highest);
  const int64_t stop = clip(item.stop, step > 0 ? highest : lowest);
  if (step > 0 ? start >= stop : start <= stop) return AxisSlice{.count = 0};
  return AxisSlice{
      .start = start, .count = (stop - start + (step > 0 ? -1 : 1)) / step + 1, .step = step};
}

absl::StatusOr<IndexItem> ParseItem(std::string_view text) {
  if (text == "...") return IndexItem{.kind = IndexItem::kEllipsis};
  if (internal::SameName(text, "None") || text == "newaxis" || text == "np.newaxis") {
    return IndexItem{.kind = IndexItem::kNewAxis};
  }
  if (text.find(':') == std::string_view::npos) {
    TW_ASSIGN_OR_RETURN(const int64_t index, ParseInt64("an index", text));
    return IndexItem{.kind = IndexItem::kInteger, .start = index};
  }
  const std::vector<std::string_view> parts = internal::SplitList(text, ":");
  if (parts.size() > 3) return Invalid("%s has more than two colons; drop one", Quote(text));
  IndexItem item;
  const std::array fields = {&item.start, &item.stop, &item.step};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].empty() || internal::SameName(parts[i], "None")) continue;
    TW_ASSIGN_OR_RETURN(*fields[i], ParseInt64("a bound or step", parts[i]));
  }
  return item;
}

std::string FormatAxis(const AxisSlice& slice) {
  if (slice.new_axis) return "None";
  const int64_t start = slice.start.value_or(0);
  const int64_t count = slice.count.value_or(0);
  if (slice.drop) return absl::StrFormat("%d", start);
  if (slice.step == 1) return absl::StrFormat("%d:%d", start, start + count);
  const int64_t stop = start + (count - 1) * slice.step + (slice.step > 0 ? 1 : -1);
  return absl::StrFormat("%d:%s:%d", start, stop < 0 ? "" : std::to_string(stop), slice.step);
}

}  // namespace

absl::StatusOr<Window> WindowFromIndex(std::span<const IndexItem> index,
                                       std::span<const int64_t> shape) {
  TW_RETURN_IF_ERROR(CountElements(shape).status());
  const auto count = [&](IndexItem::Kind kind) {
    return static_cast<size_t>(std::ranges::count(index, kind, &IndexItem::kind));
  };
  if (count(IndexItem::kEllipsis) > 1) return Invalid("slice has more than one ...; keep one");
  const size_t named = count(IndexItem::kInteger) + count(IndexItem::kSlice);
  if (named > shape.size()) {
    return Invalid("slice has %d indices, but shape %s has %d axes; give no more than that", named,
                   FormatShape(shape), shape.size());
  }
  Window window;
  size_t axis = 0;
  for (const IndexItem& item : index) {
    if (item.kind == IndexItem::kNewAxis) {
      window.push_back({.new_axis = true});
    } else if (item.kind == IndexItem::kEllipsis) {
      window.resize(window.size() + shape.size() - named);
      axis += shape.size() - named;
    } else {
      TW_ASSIGN_OR_RETURN(window.emplace_back(),
                          item.kind == IndexItem::kInteger
                              ? FromInteger(item.start.value_or(0), axis, shape[axis])
                              : FromSlice(item, axis, shape[axis]));
      ++axis;
    }
  }
  return ResolveWindow(window, shape);
}

absl::StatusOr<Window> ParseSlice(std::string_view text, std::span<const int64_t> shape) {
  std::vector<IndexItem> index;
  for (const std::string_view part : internal::SplitList(internal::Unbracket(text))) {
    const absl::StatusOr<IndexItem> item = ParseItem(part);
    if (!item.ok()) {
      return Invalid("slice %s: %s, as in 10:20,::2,-1", Quote(text), item.status().message());
    }
    index.push_back(*item);
  }
  return WindowFromIndex(index, shape);
}

std::string FormatSlice(const Window& resolved) {
  std::string text;
  for (const AxisSlice& slice : resolved) text += (text.empty() ? "" : ",") + FormatAxis(slice);
  return text.empty() ? "..." : text;
}

}  // namespace tensorwell
