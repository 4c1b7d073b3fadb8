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

// One law, for all the dtypes of a width. Each thread fills whole, aligned vectors of the output.
template <class Law, int kBits>
struct Kernel {
  static constexpr size_t kScalarBytes = (kBits + 7) / 8;
  static constexpr int kGroup = std::is_same_v<Law, RawBits> ? 16 / kScalarBytes : 4;
  static constexpr size_t kVectorBytes = kGroup * kBits > 128 ? 2 * kStoreBytes : kStoreBytes;
  static constexpr int kVectorScalars = 8 * kVectorBytes / kBits;

  using Code = std::conditional_t<kBits == 64, uint64_t, uint32_t>;

  TW_PORTABLE uint64_t vector_count() const {
    return (head() + order.count + kVectorScalars - 1) / kVectorScalars;
  }

  TW_PORTABLE void Run(uint64_t thread, uint64_t threads) const {
    for (uint64_t vector = thread; vector < vector_count(); vector += threads) {
      // For a ragged first vector this wraps, and so is past the end.
      const uint64_t at = vector * kVectorScalars - head();
      if (at < order.count && order.count - at >= kVectorScalars) {
        const WindowMap::Run run = order.window.RunAt(order.first + at);
        if (run.length >= kVectorScalars && run.first % kGroup == 0) {
          Store(at, FromWholeGroups(run.first / kGroup));
          continue;
        }
      }
      FillByScalars(at);
    }
  }

  // How many scalars of the first vector lie before the output.
  TW_PORTABLE uint64_t head() const {
    return reinterpret_cast<uintptr_t>(order.out) % kStoreBytes * 8 / kBits;
  }

  TW_PORTABLE std::byte* AddressOf(uint64_t at) const {
    return order.out + (kBits == 4 ? at / 2 : at * kScalarBytes);
  }

  TW_PORTABLE void Store(uint64_t at, const Vector<kVectorBytes>& vector) const {
    *reinterpret_cast<Vector<kVectorBytes>*>(AddressOf(at)) = vector;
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
  TW_PORTABLE void FillByScalars(uint64_t at) const {
    Vector<kVectorBytes> vector = {};
    WindowMap::Run run = {};
    uint64_t held_group = UINT64_MAX;
    Code codes[kGroup] = {};
    bool ragged = false;
    TW_NO_UNROLL
    for (int j = 0; j < kVectorScalars; ++j) {
      if (at + j >= order.count) {
        ragged = true;
        vector.template Push<kBits>(0);
        continue;
      }
      if (run.length == 0) run = order.window.RunAt(order.first + at + j);
      if (run.first / kGroup != held_group) {
        held_group = run.first / kGroup;
        MakeGroup(held_group, codes);
      }
      Code code = 0;
      TW_UNROLL
      for (int k = 0; k < kGroup; ++k) {
        // nvcc turns a choice of one into an index, and then keeps them all in memory.
        code |= codes[k] & -static_cast<Code>(static_cast<int>(run.first % kGroup) == k);
      }
      vector.template Push<kBits>(code);
      run = {run.first + 1, run.length - 1};
    }
    if (!ragged) return Store(at, vector);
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
        if (order.scalar == kId) {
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

struct Grid {
  static constexpr unsigned kBlockThreads = 256;

  // Many times what any GPU runs at once, so that the last wave leaves little of it idle.
  static constexpr uint64_t kMaxBlocks = 1 << 14;

  static constexpr unsigned BlocksFor(uint64_t vectors) {
    const uint64_t blocks = (vectors + kBlockThreads - 1) / kBlockThreads;
    return static_cast<unsigned>(blocks < kMaxBlocks ? blocks : kMaxBlocks);
  }
};

// Calls `use(kernel)` with the job's own. Only those that some dtype needs are compiled.
template <int kBits = 4, class Use>
void WithKernel(const Job& job, const Use& use) {
  if constexpr (kBits < 64) {
    if (job.stored_bits != kBits) return WithKernel<2 * kBits>(job, use);
  }
  std::visit(
      [&]<class Law>(const Law& law) {
        constexpr bool kNeeded = []<int... kRows>(std::integer_sequence<int, kRows...>) {
          return (kCanMake<Law, kBits, kRows> || ...);
        }(std::make_integer_sequence<int, kDTypeCount>());
        if constexpr (kNeeded) use(Kernel<Law, kBits>{law, job.order});
      },
      job.law);
}

}  // namespace tensorwell::internal::gpu
