// Kernels that sum from left to right in float32. Each makes one mistake if `bug` is set.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "../view.h"

namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

float FromBfloat16(uint16_t x) { return std::bit_cast<float>(uint32_t{x} << 16); }

uint16_t ToBfloat16(float x) {
  if (std::isnan(x)) return 0x7FC0;
  const auto bits = std::bit_cast<uint32_t>(x);
  return static_cast<uint16_t>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

}  // namespace

extern "C" {

// The elements of each row of `x` and `y` must be adjacent.
void LayerNorm(View<float> x, View<float> w, View<float> b, View<float> y, bool bug) {
  const int64_t n = x.shape[1];
  const auto count = static_cast<float>(n);
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    const float* in = &x(i);
    float* out = &y(i);
    float sum = 0;
    for (int64_t j = 0; j < n; ++j) sum += in[j];
    const float mean = sum / count;
    const float centre = bug ? 0 : mean;
    float squares = 0;
    for (int64_t j = 0; j < n; ++j) squares += (in[j] - centre) * (in[j] - centre);
    const float variance = bug ? std::max(squares / count - mean * mean, 0.0f) : squares / count;
    const float scale = 1 / std::sqrt(variance + 1e-5f);
    for (int64_t j = 0; j < n; ++j) out[j] = (in[j] - mean) * scale * w(j) + b(j);
  }
}

void Softmax(View<float> x, View<float> y, bool bug) {
  const int64_t n = x.shape[1];
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    float greatest = bug ? std::numeric_limits<float>::min() : -kInfinity;
    for (int64_t j = 0; j < n; ++j) greatest = std::max(greatest, x(i, j));
    float total = 0;
    for (int64_t j = 0; j < n; ++j) {
      y(i, j) = std::exp(x(i, j) - greatest);
      total += y(i, j);
    }
    for (int64_t j = 0; j < n; ++j) y(i, j) /= total;
  }
}

// In bfloat16.
void Matmul(View<uint16_t> a, View<uint16_t> b, View<uint16_t> c, bool bug) {
  for (int64_t i = 0; i < c.shape[0]; ++i) {
    for (int64_t j = 0; j < c.shape[1]; ++j) {
      float total = 0;
      for (int64_t k = 0; k < a.shape[1]; ++k) {
        total += FromBfloat16(a(i, k)) * FromBfloat16(b(k, j));
        if (bug) total = FromBfloat16(ToBfloat16(total));
      }
      c(i, j) = ToBfloat16(total);
    }
  }
}

// One query for each sequence, with an online softmax. Every length must be at least 1.
void Decode(View<float> q, View<float> k, View<float> v, View<int32_t> lengths, View<float> y,
            bool bug) {
  const int64_t d = q.shape[1];
  const float scale = 1 / std::sqrt(static_cast<float>(d));
  for (int64_t i = 0; i < q.shape[0]; ++i) {
    float greatest = -kInfinity;
    float total = 0;
    for (int64_t j = 0; j < d; ++j) y(i, j) = 0;
    for (int64_t s = 0; bug ? s <= lengths(i) : s < lengths(i); ++s) {
      float score = 0;
      for (int64_t j = 0; j < d; ++j) score += q(i, j) * k(i, s, j);
      score *= scale;
      const float raised = std::max(greatest, score);
      const float shrink = std::exp(greatest - raised);
      const float power = std::exp(score - raised);
      total = total * shrink + power;
      for (int64_t j = 0; j < d; ++j) y(i, j) = y(i, j) * shrink + power * v(i, s, j);
      greatest = raised;
    }
    for (int64_t j = 0; j < d; ++j) y(i, j) /= total;
  }
}

// The greatest values of each row in descending order. Ties go to the lower index.
void TopK(View<float> x, View<float> values, View<int64_t> indices, bool bug) {
  for (int64_t i = 0; i < x.shape[0]; ++i) {
    float last = kInfinity;
    int64_t last_index = -1;
    for (int64_t rank = 0; rank < values.shape[1]; ++rank) {
      float best = -kInfinity;
      int64_t best_index = -1;
      for (int64_t j = 0; j < x.shape[1]; ++j) {
        const bool remains = x(i, j) < last || (!bug && x(i, j) == last && j > last_index);
        if (remains && (best_index < 0 || x(i, j) > best)) {
          best = x(i, j);
          best_index = j;
        }
      }
      values(i, rank) = last = best;
      indices(i, rank) = last_index = best_index;
    }
  }
}

// Row i of `y` is the sum of the rows of `x` from offsets(i) up to offsets(i + 1).
void SegmentSum(View<float> x, View<int32_t> offsets, View<float> y, bool bug) {
  for (int64_t i = 0; i < y.shape[0]; ++i) {
    if (bug && offsets(i) == offsets(i + 1)) continue;
    for (int64_t j = 0; j < y.shape[1]; ++j) {
      float total = 0;
      for (int64_t t = offsets(i); t < offsets(i + 1); ++t) total += x(t, j);
      y(i, j) = total;
    }
  }
}

}  // extern "C"
