#include "tensorwell/client/cli/stats_report.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"

namespace tensorwell::cli {
namespace {

constexpr size_t kHistogramRows = 24;
constexpr int kBarColumns = 40;

// Six digits, or two more than it takes to tell the values apart.
int DigitsFor(const std::set<double>& values) {
  for (int digits = 4;; ++digits) {
    std::set<std::string> texts;
    for (const double value : values) texts.insert(absl::StrFormat("%.*g", digits, value));
    if (texts.size() == values.size()) return std::min(digits + 2, 17);
  }
}

// The values that a bin may hold. The outer bins end at the bounds.
std::string IntegerLabel(const FiniteStats& finite, size_t bin) {
  const auto whole = [](const Number& number) { return number.ToInteger().value_or(0); };
  const absl::int128 first = bin == 0 ? whole(finite.min) : whole(finite.edges[bin]);
  const absl::int128 last =
      bin + 1 == finite.bins.size() ? whole(finite.max) : whole(finite.edges[bin + 1]) - 1;
  return Number(first).ToString() + (first == last ? "" : " to " + Number(last).ToString());
}

std::string FloatLabel(const FiniteStats& finite, size_t bin, int digits) {
  const double low = std::max(finite.edges[bin], finite.min.ToDouble());
  const double high = std::min(finite.edges[bin + 1], finite.max.ToDouble());
  return absl::StrFormat("%.*g", digits, low) +
         (low == high ? "" : absl::StrFormat(" to %.*g", digits, high));
}

std::string DrawHistogram(const FiniteStats& finite, bool is_float, int digits) {
  std::vector<std::string> labels;
  size_t width = 0;
  for (size_t bin = 0; bin < finite.bins.size(); ++bin) {
    labels.push_back(is_float ? FloatLabel(finite, bin, digits) : IntegerLabel(finite, bin));
    width = std::max(width, labels.back().size());
  }
  const auto most = static_cast<double>(std::ranges::max(finite.bins));
  std::string text;
  for (size_t bin = 0; bin < finite.bins.size(); ++bin) {
    const double length = std::ceil(static_cast<double>(finite.bins[bin]) / most * kBarColumns);
    absl::StrAppendFormat(&text, "%*s | %-*s %d\n", static_cast<int>(width), labels[bin],
                          kBarColumns, std::string(static_cast<size_t>(length), '#'),
                          finite.bins[bin]);
  }
  return text;
}

}  // namespace

std::string StatsAsText(const StatsCounter& counter, DType dtype) {
  const Stats stats = counter.Result(kHistogramRows);
  std::string text = absl::StrFormat("count %d, NaN %d, infinite %d, zero %d\n", stats.count,
                                     stats.nan_count, stats.inf_count, stats.zero_count);
  if (!stats.finite) return text + "no value is finite\n";
  const FiniteStats& finite = *stats.finite;
  const bool is_float = dtype.scalar().is_real_float();
  const int digits = DigitsFor({finite.edges.begin(), finite.edges.end()});
  const int bound_digits = finite.min == finite.max ? 6 : digits;
  const auto bound = [&](const Number& number) {
    return is_float ? absl::StrFormat("%.*g", bound_digits, number.ToDouble()) : number.ToString();
  };
  absl::StrAppendFormat(&text, "min %s, max %s, mean %.*g, std %.6g\n", bound(finite.min),
                        bound(finite.max), bound_digits, finite.mean, finite.stddev);
  return text + DrawHistogram(finite, is_float, bound_digits);
}

std::string StatsAsJson(const StatsCounter& counter) {
  const Stats stats = counter.Result();
  const FiniteStats finite = stats.finite.value_or(FiniteStats{});
  std::string json =
      absl::StrFormat(R"({"count": %d, "nan_count": %d, "inf_count": %d, "zero_count": %d)",
                      stats.count, stats.nan_count, stats.inf_count, stats.zero_count);
  for (const auto& [key, value] :
       {std::pair("min", finite.min), std::pair("max", finite.max),
        std::pair("mean", Number(finite.mean)), std::pair("std", Number(finite.stddev))}) {
    absl::StrAppendFormat(&json, R"(, "%s": %s)", key, stats.finite ? value.ToString() : "null");
  }
  return json + "}";
}

}  // namespace tensorwell::cli
