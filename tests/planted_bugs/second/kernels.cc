// Kernels that compute in float32. Each is right unless `bug` names one of its mistakes.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <numeric>
#include <string_view>
#include <vector>

#include "../view.h"

namespace {

using Half = _Float16;

bool Is(std::string_view bug, std::string_view name) { return bug == name; }

// For x <= 0. Builds a power of two from its bits, which holds only while that is a normal float.
float Exp(float x, bool check_range) {
  if (check_range && x < -87) return 0;
  const float power = std::round(x * 1.44269504f);
  const float rest = std::fma(power, -0.693147181f, x);
  float series = 1;
  for (int term = 6; term > 0; --term) series = 1 + series * rest / static_cast<float>(term);
  return series * std::bit_cast<float>(static_cast<uint32_t>(static_cast<int>(power) + 127) << 23);
}

}  // namespace

extern "C" {

void Softmax(View<Half> x, View<Half> y, const char* bug) {
  const bool check_range = !Is(bug, "exponent");
  const bool flush = Is(bug, "flush");
  std::vector<float> row(x.shape[1]);
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    for (int64_t j = 0; j < x.shape[1]; ++j) row[j] = x(i, j);
    const float greatest = std::ranges::max(row);
    for (float& value : row) value = Exp(value - greatest, check_range);
    const auto scale = static_cast<float>(1 / std::accumulate(row.begin(), row.end(), 0.0));
    for (int64_t j = 0; j < x.shape[1]; ++j) {
      const float share = row[j] * scale;
      y(i, j) = static_cast<Half>(flush && share < 0x1p-14f ? 0 : share);
    }
  }
}

// c = a b + beta c. As in BLAS, `c` may hold anything if `beta` is zero.
void Gemm(View<float> a, View<float> b, View<float> c, float beta, const char* bug) {
  const bool read = beta != 0 || Is(bug, "beta");
  for (int64_t i = 0; i < c.shape[0]; ++i) {
    for (int64_t j = 0; j < c.shape[1]; ++j) c(i, j) = read ? beta * c(i, j) : 0;
    for (int64_t k = 0; k < a.shape[1]; ++k) {
      for (int64_t j = 0; j < c.shape[1]; ++j) c(i, j) += a(i, k) * b(k, j);
    }
  }
}

// One query for each sequence, whose pages a row of `table` lists. Lengths must be at least 1.
void PagedDecode(View<float> q, View<float> k, View<float> v, View<int32_t> table,
                 View<int32_t> lengths, View<float> y, const char* bug) {
  const int64_t page = k.shape[1];
  const int64_t d = q.shape[1];
  for (int64_t i = 0; i < q.shape[0]; ++i) {
    const int64_t whole = (lengths(i) - 1) / page * page;
    const int64_t length = whole + (Is(bug, "page") ? lengths(i) % page : lengths(i) - whole);
    std::vector<float> scores(length);
    float greatest = -INFINITY;
    for (int64_t s = 0; s < length; ++s) {
      for (int64_t j = 0; j < d; ++j) scores[s] += q(i, j) * k(table(i, s / page), s % page, j);
      scores[s] /= std::sqrt(static_cast<float>(d));
      greatest = std::max(greatest, scores[s]);
    }
    for (float& score : scores) score = std::exp(score - greatest);
    const float total = std::accumulate(scores.begin(), scores.end(), 0.0f);
    for (int64_t j = 0; j < d; ++j) {
      float sum = 0;
      for (int64_t s = 0; s < length; ++s) sum += scores[s] * v(table(i, s / page), s % page, j);
      y(i, j) = sum / total;
    }
  }
}

// The greatest 16-bit floats of each row in descending order. Ties go to the lower index.
// Sorts integers that hold the value above the complement of the index.
void TopK(View<uint16_t> x, View<uint16_t> values, View<int64_t> indices, const char* bug) {
  const uint64_t index_mask = Is(bug, "index") ? 0xFFFF : 0xFFFFFFFF;
  const uint64_t flip_negative = Is(bug, "sign") ? 0x8000 : 0xFFFF;
  std::vector<uint64_t> keys(x.shape[1]);
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    for (int64_t j = 0; j < x.shape[1]; ++j) {
      const uint64_t bits = x(i, j) == 0x8000 ? 0 : x(i, j);  // The two zeros tie
      keys[j] = (bits ^ (bits >> 15 ? flip_negative : 0x8000)) << 32 | (~j & index_mask);
    }
    std::ranges::partial_sort(keys, keys.begin() + values.shape[1], std::greater{});
    for (int64_t rank = 0; rank < values.shape[1]; ++rank) {
      indices(i, rank) = static_cast<int64_t>(~keys[rank] & index_mask);
      values(i, rank) = x(i, indices(i, rank));
    }
  }
}

// Sums the rows of `dy` by their id. An id of -1 is padding, and has no gradient.
void EmbeddingBackward(View<float> dy, View<int32_t> ids, View<float> dw, const char* bug) {
  for (int64_t i = 0; i < dw.shape[0]; ++i) {
    for (int64_t j = 0; j < dw.shape[1]; ++j) dw(i, j) = 0;
  }
  for (int64_t t = 0; t < dy.shape[0]; ++t) {
    if (ids(t) < 0 && !Is(bug, "padding")) continue;
    for (int64_t j = 0; j < dw.shape[1]; ++j) dw(ids(t), j) += dy(t, j);
  }
}

}  // extern "C"
