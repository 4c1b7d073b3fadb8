#include "tensorwell/core/profiles/jax_key.h"

#include <bit>
#include <variant>
#include <vector>

#include "tensorwell/core/engines/philox.h"
#include "tensorwell/core/engines/threefry.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace {

// JAX puts the high word of a seed or an index first, and the engine the low one.
constexpr uint64_t HighWordFirst(uint64_t x) { return std::rotl(x, 32); }

// Without partitioning, the front and back halves of a list of words come from the same blocks.
class Halves {
 public:
  explicit Halves(uint64_t words)
      : words_(static_cast<uint32_t>(words)), half_(static_cast<uint32_t>((words + 1) / 2)) {}

  uint32_t Side(uint32_t word) const { return word >= half_ ? 1 : 0; }

  uint64_t Counter(uint32_t word) const {
    const uint32_t front = word >= half_ ? word - half_ : word;
    return Join32(front + half_ < words_ ? front + half_ : 0, front);
  }

  // Whether each of these words' counters is one more than the last in both its halves.
  bool AreInStep(uint64_t first, uint64_t count) const {
    return first >= half_ || first + count < half_;
  }

 private:
  uint32_t words_;
  uint32_t half_;
};

absl::uint128 CountWords(uint64_t elements, int width) {
  return (absl::uint128(elements) * static_cast<uint64_t>(width) + 31) / 32;
}

// An empty list is left out of the spec.
absl::StatusOr<std::vector<uint32_t>> ReadList(ProfileContext& context, std::string_view name) {
  std::vector<uint32_t> entries;
  const Value* value = context.spec.profile->Find(name);
  if (value == nullptr) return entries;
  const auto list = std::get<ParameterTensor>(*value);
  if (list.shape().size() != 1) {
    return Invalid("jax: %s has shape %s, but must be a flat list such as [3,0]", name,
                   FormatShape(list.shape()));
  }
  for (const double entry : list.values()) {
    if (!(entry >= 0 && entry <= UINT32_MAX) || entry != static_cast<uint32_t>(entry)) {
      return context.options.Refuse(FormatText("%s[%d]", name, entries.size()), entry,
                                    "it must be a whole number from 0 to 4294967295");
    }
    entries.push_back(static_cast<uint32_t>(entry));
  }
  if (entries.empty()) context.options.Remove(name);
  return entries;
}

bool IsOff(const ProfileContext& context, std::string_view flag) {
  const Value* value = context.spec.profile->Find(flag);
  return value != nullptr && std::get<Number>(*value) == Number(0);
}

}  // namespace

absl::StatusOr<JaxKey> JaxKey::Read(ProfileContext& context, int width) {
  if (IsOff(context, "x64")) {
    if (width == 64) {
      return Invalid("dtype is %s, which JAX has only with x64; use a 32-bit one, or x64=true",
                     context.dtype.name());
    }
    context.spec.seed = Low32(context.spec.seed);
  }
  JaxKey key;
  key.key_ = HighWordFirst(context.spec.seed);
  key.partitionable_ = !IsOff(context, "partitionable");
  key.width_ = width;
  key.element_count_ = context.count / context.dtype.scalar_count();
  if (!key.partitionable_ && CountWords(key.element_count_, width) >= UINT32_MAX) {
    return Invalid(
        "shape has %d elements, but jax(partitionable=false) covers fewer than 2^32 - 1 words of "
        "32 bits; use fewer",
        key.element_count_);
  }

  TW_ASSIGN_OR_RETURN(const std::vector<uint32_t> path, ReadList(context, "key_path"));
  TW_ASSIGN_OR_RETURN(const std::vector<uint32_t> splits, ReadList(context, "splits"));
  if (splits.size() != path.size() && !(splits.empty() && key.partitionable_)) {
    return Invalid(
        "jax: key_path has %d entries and splits has %d; for each, give how many keys its split "
        "made, or 0 for fold_in",
        path.size(), splits.size());
  }
  for (size_t i = 0; i < path.size(); ++i) {
    const uint32_t count = splits.empty() ? 0 : splits[i];
    if (count != 0 && (count <= path[i] || count > INT32_MAX)) {
      return context.options.Refuse(FormatText("splits[%d]", i), count,
                                    "it must be 0, or above its entry of key_path and below 2^31");
    }
    key = count == 0 ? key.FoldIn(path[i]) : key.Split(path[i], count);
  }
  return key;
}

JaxKey JaxKey::FoldIn(uint32_t data) const {
  const auto block = ThreefryBlock(key_, HighWordFirst(data));
  JaxKey child = *this;
  child.key_ = Join32(block[1], block[0]);
  return child;
}

JaxKey JaxKey::Split(uint32_t index, uint32_t count) const {
  if (partitionable_) return FoldIn(index);
  const Halves halves(2 * uint64_t{count});
  const auto word = [&](uint32_t i) {
    return ThreefryBlock(key_, halves.Counter(i))[halves.Side(i)];
  };
  JaxKey child = *this;
  child.key_ = Join32(word(2 * index + 1), word(2 * index));
  return child;
}

template <size_t kElements, class Unsigned>
void JaxKey::Draw(const Tile& tile, Unsigned* bits) const {
  const size_t count = tile.padded_count() * kElements;
  const Halves halves(static_cast<uint64_t>(CountWords(element_count_, width_)));
  // A word has 2^packing elements.
  const int packing = sizeof(Unsigned) == 8 ? 0 : std::countr_zero(32U / width_);
  if constexpr (sizeof(Unsigned) == 4) {
    const uint64_t start = tile.first * kElements;
    alignas(64) uint32_t other[kTileScalars];
    if (tile.groups == nullptr && partitionable_ && High32(start) == High32(start + count - 1)) {
      ThreefryInStep(key_, HighWordFirst(start), HighWordFirst(1), count, bits, other);
      for (size_t i = 0; i < count; ++i) bits[i] ^= other[i];
      return;
    }
    if (tile.groups == nullptr && !partitionable_ && packing == 0 &&
        halves.AreInStep(start, count)) {
      const bool is_back = halves.Side(Low32(start)) == 1;
      return ThreefryInStep(key_, halves.Counter(Low32(start)), Join32(1, 1), count,
                            is_back ? other : bits, is_back ? bits : other);
    }
  }
  alignas(64) uint64_t counters[kTileScalars];
  alignas(64) uint32_t words[2 * kTileScalars];
  for (size_t i = 0; i < count; i += kElements) {
    const uint64_t first = tile.group(i / kElements) * kElements;
    for (size_t j = 0; j < kElements; ++j) {
      counters[i + j] = partitionable_ ? HighWordFirst(first) + HighWordFirst(j)
                                       : halves.Counter(Low32((first + j) >> packing));
    }
  }
  ThreefryBlocksAt(key_, counters, count, words);
  if constexpr (sizeof(Unsigned) == 8) {
    for (size_t i = 0; i < count; ++i) bits[i] = Join32(words[2 * i], words[2 * i + 1]);
  } else if (partitionable_) {
    for (size_t i = 0; i < count; ++i) bits[i] = words[2 * i] ^ words[2 * i + 1];
  } else {
    for (size_t i = 0; i < count; ++i) {
      const uint64_t element = tile.group(i / kElements) * kElements + i % kElements;
      bits[i] = words[2 * i + halves.Side(Low32(element >> packing))] >> (element * width_ % 32);
    }
  }
}

template void JaxKey::Draw<4>(const Tile& tile, uint32_t* bits) const;
template void JaxKey::Draw<4>(const Tile& tile, uint64_t* bits) const;
template void JaxKey::Draw<2>(const Tile& tile, uint32_t* bits) const;
template void JaxKey::Draw<2>(const Tile& tile, uint64_t* bits) const;

}  // namespace tensorwell::internal::profiles
