// NumPy's indexing, as windows.

#include <algorithm>
#include <array>
#include <iterator>

#include "absl/strings/str_join.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/spec/expression.h"
#include "tensorwell/core/spec/lists.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/window.h"

namespace tensorwell {
namespace {

using internal::DimLookup;
using internal::EvaluateWhole;

absl::StatusOr<AxisSlice> FromInteger(int64_t index, size_t axis, int64_t size) {
  if (index < -size || index >= size) {
    return Invalid("slice: index %d is outside axis %d, which has size %d; %s", index, axis, size,
                   size == 0 ? "use :" : FormatText("use %d to %d", -size, size - 1));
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

absl::StatusOr<AxisSlice> FromArray(const IndexArray& array, size_t axis, int64_t size) {
  const auto outside =
      std::ranges::find_if(array.values(), [&](int64_t i) { return i < -size || i >= size; });
  if (outside != array.values().end()) return FromInteger(*outside, axis, size);
  if (std::ranges::all_of(array.values(), [](int64_t i) { return i >= 0; }))
    return AxisSlice{.indices = array};
  std::vector<int64_t> indices(array.values().size());
  std::ranges::transform(array.values(), indices.begin(),
                         [&](int64_t i) { return i < 0 ? i + size : i; });
  return AxisSlice{.indices = IndexArray(array.shape(), std::move(indices))};
}

absl::StatusOr<AxisSlice> FromMask(const IndexArray& mask, size_t axis, int64_t size) {
  if (mask.shape() != Shape{size}) {
    return Invalid(
        "slice: the mask has shape %s, but axis %d has size %d; give a vector of that length",
        FormatShape(mask.shape()), axis, size);
  }
  std::vector<int64_t> indices;
  for (size_t i = 0; i < mask.values().size(); ++i) {
    if (mask.values()[i] != 0) indices.push_back(static_cast<int64_t>(i));
  }
  return AxisSlice{.indices = IndexArray(std::move(indices))};
}

absl::StatusOr<AxisSlice> FromItem(const IndexItem& item, size_t axis, int64_t size) {
  if (item.kind == IndexItem::kInteger) return FromInteger(item.start.value_or(0), axis, size);
  if (item.kind == IndexItem::kSlice) return FromSlice(item, axis, size);
  if (!item.array) return Invalid("slice: the item for axis %d lacks its array; give one", axis);
  return item.kind == IndexItem::kMask ? FromMask(*item.array, axis, size)
                                       : FromArray(*item.array, axis, size);
}

// To NumPy, integers are arrays too, and even an ellipsis that stands for no axis parts them.
bool AreArraysApart(std::span<const IndexItem> index) {
  const auto is_array = [](const IndexItem& item) {
    return item.kind == IndexItem::kInteger || item.array;
  };
  const auto first = std::ranges::find_if(index, is_array);
  return std::any_of(std::find_if_not(first, index.end(), is_array), index.end(), is_array);
}

// The opening bracket has been taken.
absl::StatusOr<IndexItem> ParseArray(internal::Scanner& scanner, const DimLookup& dims) {
  std::vector<int64_t> values;
  size_t flags = 0;
  const auto add = [&](std::string_view text) -> absl::Status {
    if (const bool set = internal::SameName(text, "true");
        set || internal::SameName(text, "false")) {
      ++flags;
      values.push_back(set ? 1 : 0);
      return absl::OkStatus();
    }
    TW_ASSIGN_OR_RETURN(values.emplace_back(), EvaluateWhole("an index", text, dims));
    return absl::OkStatus();
  };
  TW_ASSIGN_OR_RETURN(Shape shape, internal::ParseLists("the array", scanner, add));
  const IndexItem::Kind kind =
      flags > 0 && flags == values.size() ? IndexItem::kMask : IndexItem::kArray;
  return IndexItem{.kind = kind, .array = IndexArray(std::move(shape), std::move(values))};
}

absl::StatusOr<IndexItem> ParseItem(std::string_view text, const DimLookup& dims) {
  if (text == "...") return IndexItem{.kind = IndexItem::kEllipsis};
  if (internal::SameName(text, "None") || text == "newaxis" || text == "np.newaxis") {
    return IndexItem{.kind = IndexItem::kNewAxis};
  }
  if (internal::SameName(text, "true") || internal::SameName(text, "false")) {
    return Invalid(
        "a mask needs brackets of its own, like [[True,False]]; other items are integers or "
        "slices");
  }
  if (text.find(':') == std::string_view::npos) {
    TW_ASSIGN_OR_RETURN(const int64_t index, EvaluateWhole("an index", text, dims));
    return IndexItem{.kind = IndexItem::kInteger, .start = index};
  }
  const std::vector<std::string_view> parts = internal::SplitList(text, ":", 4);
  if (parts.size() > 3) return Invalid("%s has more than two colons; drop one", Quote(text));
  IndexItem item;
  const std::array fields = {&item.start, &item.stop, &item.step};
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].empty() || internal::SameName(parts[i], "None")) continue;
    TW_ASSIGN_OR_RETURN(*fields[i], EvaluateWhole("a bound or step", parts[i], dims));
  }
  return item;
}

absl::StatusOr<std::vector<IndexItem>> ParseItems(std::string_view text, const DimLookup& dims) {
  internal::Scanner whole(text);
  const bool enclosed = !whole.TakeGroup().empty() && whole.AtEnd();
  internal::Scanner scanner(enclosed ? internal::Unbracket(text) : text);
  std::vector<IndexItem> items;
  while (!scanner.AtEnd()) {
    if (items.size() > 2 * kMaxRank)
      return Invalid(
          "it has more items than any tensor takes; put a list of rows in brackets of its own");
    TW_ASSIGN_OR_RETURN(items.emplace_back(), scanner.Take('[')
                                                  ? ParseArray(scanner, dims)
                                                  : ParseItem(scanner.TakeExpression(","), dims));
    if (!scanner.Take(',') && !scanner.AtEnd())
      return Invalid("a comma is missing at %s", scanner.Here());
  }
  return items;
}

std::string FormatAxis(const AxisSlice& slice) {
  if (slice.indices) {
    return internal::FormatLists(slice.indices->shape(), [&](size_t i) {
      return std::to_string(slice.indices->values()[i]);
    });
  }
  if (slice.new_axis) return "None";
  const int64_t start = slice.start.value_or(0);
  const int64_t count = slice.count.value_or(0);
  if (slice.drop) return FormatText("%d", start);
  if (slice.step == 1) return FormatText("%d:%d", start, start + count);
  const int64_t stop = start + (count - 1) * slice.step + (slice.step > 0 ? 1 : -1);
  return FormatText("%d:%s:%d", start, stop < 0 ? "" : std::to_string(stop), slice.step);
}

}  // namespace

absl::StatusOr<Window> WindowFromIndex(std::span<const IndexItem> index,
                                       std::span<const int64_t> shape) {
  TW_RETURN_IF_ERROR(CountElements(shape).status());
  const auto count = [&](IndexItem::Kind kind) {
    return static_cast<size_t>(std::ranges::count(index, kind, &IndexItem::kind));
  };
  if (count(IndexItem::kEllipsis) > 1) return Invalid("slice has more than one ...; keep one");
  const size_t named = index.size() - count(IndexItem::kEllipsis) - count(IndexItem::kNewAxis);
  if (named > shape.size()) {
    return Invalid("slice has %d indices, but shape %s has %d axes; give no more than that%s",
                   named, FormatShape(shape), shape.size(),
                   named == count(IndexItem::kInteger) ? ", or list rows as [[5,99,17]]" : "");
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
      TW_ASSIGN_OR_RETURN(window.emplace_back(), FromItem(item, axis, shape[axis]));
      window.back().leading =
          window.back().indices && count(IndexItem::kInteger) > 0 && AreArraysApart(index);
      ++axis;
    }
  }
  return ResolveWindow(window, shape);
}

absl::StatusOr<Window> ParseSlice(std::string_view text, std::span<const int64_t> shape) {
  return internal::ParseSlice(text, shape, {});
}

absl::StatusOr<Window> internal::ParseSlice(std::string_view text, std::span<const int64_t> shape,
                                            const DimLookup& dims) {
  const absl::StatusOr<std::vector<IndexItem>> index = ParseItems(text, dims);
  if (!index.ok())
    return Invalid("slice %s: %s, as in 10:20,::2,-1", Quote(text), index.status().message());
  return WindowFromIndex(*index, shape);
}

std::string FormatSlice(const Window& resolved) {
  std::vector<std::string> items;
  std::ranges::transform(resolved, std::back_inserter(items), FormatAxis);
  // Where only a dropped neighbour could put an array first, an empty ellipsis must part them.
  for (size_t i = 1; i < resolved.size(); ++i) {
    if (!resolved[i].leading) continue;
    if (resolved[i - 1].drop) {
      items[i].insert(0, "...,");
    } else if (i + 1 < resolved.size() && resolved[i + 1].drop) {
      items[i] += ",...";
    }
  }
  if (items.size() == 1 && resolved[0].indices) return "[" + items[0] + "]";
  return items.empty() ? "..." : absl::StrJoin(items, ",");
}

}  // namespace tensorwell
