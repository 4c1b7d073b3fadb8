#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <variant>

#include "tensorwell/core/cuda/job.h"
#include "tensorwell/core/element/encoding.h"

// The kernels' bodies. They are ordinary C++, so that tests can run every thread on a CPU.
namespace tensorwell::internal::gpu {

inline constexpr size_t kStoreBytes = 16;  // A thread's widest store.

TW_PORTABLE constexpr uint64_t Least(uint64_t a, uint64_t b) { return b < a ? b : a; }

// Scalars on their way to memory. They are pushed in at the far end, so no index is a variable.
template <size_t kBytes>
struct alignas(kStoreBytes) Vector {
  static constexpr int kWords = kBytes / 4;

  template <int kBits>
  TW_PORTABLE void Push(uint64_t bits) {
    if constexpr (kBits == 64) {
      Push<32>(Low32(bits));
      Push<32>(High32(bits));
    } else {
      TW_UNROLL
      for (int i = 0; i < kWords; ++i) {
        words[i] = Low32(Join32(i + 1 < kWords ? words[i + 1] : Low32(bits), words[i]) >> kBits);
      }
    }
  }

  uint32_t words[kWords];
};

// Which vectors a thread fills. A warp takes steps through adjacent memory, a vector for each
// thread in each, so that its stores merge and the window's arithmetic is seldom repeated.
struct Grid {
  static constexpr unsigned kWarpThreads = 32;
  static constexpr unsigned kBlockThreads = 256;
  static constexpr unsigned kMostSteps = 16;

  // A thread takes more steps only once there are several times more threads than run at once.
  static constexpr unsigned StepsFor(uint64_t vectors) {
    return Low32(Least(kMostSteps, 1 + (vectors >> 19)));
  }

  static constexpr Grid Covering(uint64_t vectors, unsigned steps) {
    return {Low32((vectors - 1) / (uint64_t{kBlockThreads} * steps) + 1), steps};
  }

  TW_PORTABLE uint64_t FirstVectorOf(uint64_t thread) const {
    return thread / kWarpThreads * kWarpThreads * steps + thread % kWarpThreads;
  }

  unsigned blocks;
  unsigned steps;
};

// Whether a law's values can become scalars of this dtype, stored in kBits.
template <class Law, int kBits, DTypeIds::Id kId>
constexpr bool CanMake() {
  if constexpr (!(kIsFloat<kId> || kIsInteger<kId> || kId == DTypeIds::kBool) ||
                (kBits == 4 ? kBitsOf<kId> != 4 : 8 * kSizeOf<kId> != kBits)) {
    return false;
  } else if constexpr (std::is_same_v<Law, RawBits> || std::is_same_v<Law, element::BernoulliLaw>) {
    return true;
  } else if constexpr (std::is_same_v<typename Law::Value, uint64_t>) {
    return kIsInteger<kId> && (kBits >= 32 || std::is_same_v<Law, element::NarrowIntegerLaw>);
  } else {
    using W = element::WorkingType<kId>;
    return std::is_same_v<typename Law::Value, element::Vec<W>> && kId != DTypeIds::kBool &&
           (kIsFloat<kId> || !std::is_same_v<Law, element::UniformLaw<W>>);
  }
}

inline constexpr int kDTypeCount = kDTypeRows.size();

template <class Law, int kBits, int kRow>
inline constexpr bool kCanMake = CanMake<Law, kBits, static_cast<DTypeIds::Id>(kRow)>();

// The last dtype that a law can make in kBits, or -1.
template <class Law, int kBits, int kRow = kDTypeCount - 1>
inline constexpr int kLastRow = kCanMake<Law, kBits, kRow> ? kRow : kLastRow<Law, kBits, kRow - 1>;
template <class Law, int kBits>
inline constexpr int kLastRow<Law, kBits, -1> = -1;

// One law, for all the dtypes of a width. Each thread fills whole, aligned vectors of the output.
template <class Law, int kBits>
struct Kernel {
  static constexpr size_t kScalarBytes = (kBits + 7) / 8;
  static constexpr int kGroup = std::is_same_v<Law, RawBits> ? 16 / kScalarBytes : 4;
  static constexpr size_t kVectorBytes = kGroup * kBits > 128 ? 2 * kStoreBytes : kStoreBytes;
  static constexpr int kVectorScalars = 8 * kVectorBytes / kBits;
  static constexpr unsigned kStepScalars = Grid::kWarpThreads * kVectorScalars;

  using Code = std::conditional_t<kBits == 64, uint64_t, uint32_t>;

  TW_PORTABLE uint64_t vector_count() const {
    return (head() + order.count + kVectorScalars - 1) / kVectorScalars;
  }

  TW_PORTABLE void Run(const Grid& grid, uint64_t thread) const {
    // For a ragged first vector this wraps, and so is past the end.
    uint64_t at = grid.FirstVectorOf(thread) * kVectorScalars - head();
    for (unsigned left = grid.steps; left != 0 && at + head() < order.count + head();) {
      unsigned steps = FillWithinRun(at, left);
      if (steps == 0) {
        FillByPieces(at);
        steps = 1;
      }
      at += steps * kStepScalars;
      left -= steps;
    }
  }

  // How many scalars of the first vector lie before the output.
  TW_PORTABLE uint64_t head() const {
    return reinterpret_cast<uintptr_t>(order.out) % kStoreBytes * 8 / kBits;
  }

  TW_PORTABLE std::byte* AddressOf(uint64_t at) const {
    return order.out + (kBits == 4 ? at / 2 : at * kScalarBytes);
  }

  TW_PORTABLE Vector<kVectorBytes>* VectorAt(uint64_t at) const {
    return reinterpret_cast<Vector<kVectorBytes>*>(AddressOf(at));
  }

  // Takes up to `most` steps, while their vectors are whole groups of one run. Returns how many.
  TW_PORTABLE unsigned FillWithinRun(uint64_t at, unsigned most) const {
    if (at >= order.count) return 0;
    const WindowMap::Run run = order.window.RunAt(order.first + at);
    if (run.first % kGroup != 0) return 0;
    const uint64_t room = Least(run.length, order.count - at);
    if (room < kVectorScalars) return 0;
    const auto steps = Low32(Least(most, (room - kVectorScalars) / kStepScalars + 1));
    Vector<kVectorBytes>* out = VectorAt(at);
    uint64_t group = run.first / kGroup;
    TW_NO_UNROLL
    for (unsigned step = 0; step < steps; ++step) {
      *out = FromWholeGroups(group);
      out += Grid::kWarpThreads;
      group += kStepScalars / kGroup;
    }
    return steps;
  }

  TW_PORTABLE Vector<kVectorBytes> FromWholeGroups(uint64_t group) const {
    constexpr int kTogether = kBits >= 32 ? 1 : (kGroup * kBits < 32 ? kGroup : 32 / kBits);
    Vector<kVectorBytes> vector = {};
    TW_NO_UNROLL
    for (int g = 0; g < kVectorScalars / kGroup; ++g) {
      Code codes[kGroup] = {};
      MakeGroup(group + g, codes);
      TW_UNROLL
      for (int j = 0; j < kGroup; j += kTogether) {
        Code bits = 0;
        TW_UNROLL
        for (int k = 0; k < kTogether; ++k) bits |= codes[j + k] << (k * kBits);
        vector.template Push<kTogether * kBits>(bits);
      }
    }
    return vector;
  }

  // For a vector that crosses runs, starts inside a group, or reaches past an end of the output.
  TW_PORTABLE void FillByPieces(uint64_t at) const {
    // Only the vector's scalars [begin, end) are in the output.
    const int begin = at < order.count ? 0 : static_cast<int>(head());
    const auto end = static_cast<int>(Least(kVectorScalars, order.count - at));
    Vector<kVectorBytes> vector = {};
    WindowMap::Run run = {};
    TW_NO_UNROLL
    for (int next = begin; next < end;) {
      if (run.length == 0) run = order.window.RunAt(order.first + at + next);
      const auto skipped = static_cast<int>(run.first % kGroup);
      const auto taken = static_cast<int>(Least(run.length, Least(kGroup - skipped, end - next)));
      Code codes[kGroup] = {};
      MakeGroup(run.first / kGroup, codes);
      TW_UNROLL
      for (int j = 0; j < kGroup; ++j) {
        if (skipped <= j && j < skipped + taken) vector.template Push<kBits>(codes[j]);
      }
      run = {run.first + taken, run.length - taken};
      next += taken;
    }
    if (end - begin == kVectorScalars) {
      *VectorAt(at) = vector;
      return;
    }
    TW_NO_UNROLL
    for (int j = end; j < kVectorScalars; ++j) vector.template Push<kBits>(0);
    TW_NO_UNROLL
    for (size_t byte = 0; byte < kVectorBytes; ++byte) {
      const uint64_t scalar = at + byte * 8 / kBits;
      if (scalar < order.count) {
        AddressOf(scalar)[byte % kScalarBytes] = static_cast<std::byte>(vector.words[0] & 0xFF);
      }
      vector.template Push<8>(0);
    }
  }

  TW_PORTABLE void MakeGroup(uint64_t group, Code (&codes)[kGroup]) const {
    if constexpr (std::is_same_v<Law, RawBits>) {
      const element::Block block = order.words.Read(0, group);
      uint64_t values[kGroup];
      TW_UNROLL
      for (int j = 0; j < kGroup; ++j) values[j] = element::ScalarOfBlock<kScalarBytes>(block, j);
      EncodeGroup(values, codes);
    } else {
      typename Law::Value values[kGroup] = {};
      element::Sample(law, order.words, kGroup * group, values);
      EncodeGroup(values, codes);
    }
  }

  // A switch over the dtypes that this kernel serves. All threads take the same branch.
  template <int kRow = 0, class Value>
  TW_PORTABLE void EncodeGroup(const Value (&values)[kGroup], Code (&codes)[kGroup]) const {
    if constexpr (kRow < kDTypeCount) {
      if constexpr (kCanMake<Law, kBits, kRow>) {
        constexpr auto kId = static_cast<DTypeIds::Id>(kRow);
        if (kRow == kLastRow<Law, kBits> || order.scalar == kId) {
          TW_UNROLL
          for (int j = 0; j < kGroup; ++j) codes[j] = element::Encode<kId>(values[j]);
          return;
        }
      }
      EncodeGroup<kRow + 1>(values, codes);
    }
  }

  Law law;
  Order order;
};

// Calls `use(kernel)` with the job's own. Only those that some dtype needs are compiled.
template <int kBits = 4, class Use>
void WithKernel(const Job& job, const Use& use) {
  if constexpr (kBits < 64) {
    if (job.stored_bits != kBits) return WithKernel<2 * kBits>(job, use);
  }
  std::visit(
      [&]<class Law>(const Law& law) {
        if constexpr (kLastRow<Law, kBits> >= 0) use(Kernel<Law, kBits>{law, job.order});
      },
      job.law);
}

}  // namespace tensorwell::internal::gpu
