#include "tensorwell/client/cli/preview.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <vector>

#include "tensorwell/core/recipe.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell::cli {
namespace {

// NumPy's defaults.
constexpr uint64_t kWholeUpTo = 1000;
constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;

// NumPy would show 6^rank elements. Beyond four axes, we show fewer of each.
constexpr uint64_t kMaxShown = 1296;
constexpr size_t kMaxSpeltValues = 256;

// The first `head` and the last `tail` indices of an axis are shown.
struct Axis {
  int64_t size = 0;
  int64_t head = 0;
  int64_t tail = 0;

  int64_t shown() const { return head + tail; }
  bool abridged() const { return shown() < size; }
};

uint64_t CountShown(const std::vector<Axis>& axes) {
  uint64_t count = 1;
  for (const Axis& axis : axes) count *= axis.shown();
  return count;
}

std::vector<Axis> ChooseAxes(const Shape& shape) {
  std::vector<Axis> axes;
  for (const int64_t size : shape) axes.push_back({size, size, 0});
  if (CountShown(axes) <= kWholeUpTo) return axes;
  for (int64_t edge = kEdgeItems; edge > 0; --edge) {
    for (Axis& axis : axes) {
      if (axis.size > 2 * edge) axis = {axis.size, edge, edge};
    }
    if (CountShown(axes) <= kMaxShown) return axes;
  }
  for (Axis& axis : axes) {
    if (CountShown(axes) > kMaxShown) axis = {axis.size, 1, 0};
  }
  return axes;
}

// The text of each shown element, by its place among them.
using Cells = std::map<std::vector<int64_t>, std::string>;

// Fetches the corners, each as one window.
class CornerFetcher {
 public:
  CornerFetcher(const Client& client, const Reader& reader, const std::vector<Axis>& axes,
                const CallOptions& options)
      : client_(client),
        whole_(reader.window()),
        axes_(axes),
        options_(options),
        request_{reader.generator().spec(), whole_},
        first_axes_(ResultAxes(whole_)),
        origin_(axes.size()) {}

  // Fetches every combination of the heads and tails of the slices from `slice` on.
  absl::Status Fetch(Cells& cells, size_t slice = 0) {
    if (slice == whole_.size()) return FetchCorner(cells);
    if (whole_[slice].drop) return Fetch(cells, slice + 1);
    const size_t axis = first_axes_[slice];
    if (whole_[slice].indices) {
      request_.window[slice] = {.indices = ShownIndices(*whole_[slice].indices, axis),
                                .leading = whole_[slice].leading};
      return Fetch(cells, slice + 1);
    }
    const auto fetch_part = [&](int64_t first, int64_t count, int64_t stride, int64_t origin) {
      AxisSlice& part = request_.window[slice];
      part.start = whole_[slice].start.value_or(0) + first * whole_[slice].step;
      part.count = count;
      part.step = stride * whole_[slice].step;
      origin_[axis] = origin;
      return Fetch(cells, slice + 1);
    };
    const auto [size, head, tail] = axes_[axis];
    if (!axes_[axis].abridged()) return Fetch(cells, slice + 1);
    if (tail == 1) return fetch_part(0, 2, size - 1, 0);  // Both ends at once.
    TW_RETURN_IF_ERROR(fetch_part(0, head, 1, 0));
    return tail == 0 ? absl::OkStatus() : fetch_part(size - tail, tail, 1, head);
  }

 private:
  // Only the shown entries of an index array, whose axes start at the result's `first_axis`.
  IndexArray ShownIndices(const IndexArray& array, size_t first_axis) const {
    Shape shape;
    std::vector<int64_t> places = {0};
    for (const Axis& axis : std::span(axes_).subspan(first_axis, array.shape().size())) {
      shape.push_back(axis.shown());
      std::vector<int64_t> inner;
      for (const int64_t place : places) {
        for (int64_t i = 0; i < axis.shown(); ++i)
          inner.push_back(place * axis.size + (i < axis.head ? i : axis.size - axis.shown() + i));
      }
      places = std::move(inner);
    }
    for (int64_t& place : places) place = array.values()[static_cast<size_t>(place)];
    return {std::move(shape), std::move(places)};
  }

  absl::Status FetchCorner(Cells& cells) const {
    TW_ASSIGN_OR_RETURN(const Tensor corner, client_.Fetch(request_, options_));
    for (size_t i = 0; i < corner.element_count(); ++i) {
      std::vector<int64_t> place = Unravel(i, corner.shape());
      std::ranges::transform(place, origin_, place.begin(), std::plus());
      cells[place] = FormatElement(corner.dtype(), &corner.bytes()[i * corner.dtype().size()]);
    }
    return absl::OkStatus();
  }

  const Client& client_;
  const Window& whole_;
  const std::vector<Axis>& axes_;
  const CallOptions& options_;
  Request request_;
  std::vector<size_t> first_axes_;
  std::vector<int64_t> origin_;
};

// Pads the cells to one width: floats with their points in line, and the rest to the right.
void Align(Cells& cells, DType dtype) {
  const auto point = [&](const std::string& text) {
    return dtype.is_real_float() ? std::min(text.find_first_of(".e"), text.size()) : text.size();
  };
  size_t before = 0;
  size_t after = 0;
  for (const auto& [place, text] : cells) {
    before = std::max(before, point(text));
    after = std::max(after, text.size() - point(text));
  }
  for (auto& [place, text] : cells) {
    text.insert(0, before - point(text), ' ');
    text.resize(before + after, ' ');
  }
}

// Appends the block at `depth`, taking its cells from `next`.
void AppendBlock(const std::vector<Axis>& axes, size_t depth, Cells::const_iterator& next,
                 std::string& text) {
  const Axis& axis = axes[depth];
  const size_t inner_axes = axes.size() - depth - 1;
  const auto separate = [&](size_t item_width) {
    const size_t column = text.size() - (text.rfind('\n') + 1);
    if (inner_axes == 0 && column + 1 + item_width + axes.size() <= kLineWidth) {
      text += ' ';
      return;
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text.append(std::max<size_t>(inner_axes, 1), '\n').append(depth + 1, ' ');
  };
  text += '[';
  for (int64_t i = 0; i < axis.shown(); ++i) {
    if (i > 0) separate(next->second.size());
    if (inner_axes == 0) {
      text += (next++)->second;
    } else {
      AppendBlock(axes, depth + 1, next, text);
    }
    if (axis.abridged() && i + 1 == axis.head) {
      separate(3);
      text += "...";
    }
  }
  text += ']';
}

}  // namespace

std::string ShortRecipe(const Reader& reader) {
  return FormatRecipe(reader.generator().spec(), kMaxSpeltValues);
}

std::string DescribeSlice(const Reader& reader) {
  const absl::StatusOr<Window> whole = ResolveWindow({}, reader.generator().spec().shape);
  return whole.ok() && *whole == reader.window() ? "" : "slice " + FormatSlice(reader.window());
}

std::string DescribeOnOneLine(const Reader& reader) {
  const std::string slice = DescribeSlice(reader);
  return ShortRecipe(reader) + (slice.empty() ? "" : " (" + slice + ")");
}

absl::StatusOr<std::string> Preview(const Client& client, const Reader& reader,
                                    const CallOptions& options) {
  const std::vector<Axis> axes = ChooseAxes(reader.shape());
  Cells cells;
  CallOptions one_read = options;
  one_read.timeout_start = std::chrono::steady_clock::now();
  TW_RETURN_IF_ERROR(CornerFetcher(client, reader, axes, one_read).Fetch(cells));
  if (cells.empty()) return "[]";
  if (axes.empty()) return cells.begin()->second;
  Align(cells, reader.dtype());
  std::string text;
  auto next = cells.cbegin();
  AppendBlock(axes, 0, next, text);
  return text;
}

}  // namespace tensorwell::cli
