// PyTorch's CUDA generator. Each of a kernel's threads has a Philox stream of its own, and spreads
// every block's values across the tensor, a whole grid apart.

#include <algorithm>
#include <array>
#include <map>

#include "tensorwell/core/kernel/tile_walk.h"
#include "tensorwell/core/profiles/torch.h"
#include "tensorwell/core/status.h"

namespace tensorwell::internal::profiles {
namespace torch {
namespace {

constexpr uint64_t kBlockThreads = 256;
constexpr size_t kBlockWords = 4;

// The kernels that fill a tensor. One of 2 GiB or more is halved until its parts are smaller.
class Launches {
 public:
  struct Launch {
    uint64_t first;
    uint64_t end;
    uint64_t threads;
    uint64_t block;  // Each thread's first, counted from the tensor's.
  };

  // A Philox block makes `block_scalars`.
  Launches(uint64_t count, size_t scalar_bytes, uint64_t gpu_threads, uint64_t block_scalars)
      : count_(count),
        most_scalars_((INT32_MAX - 1) / scalar_bytes + 1),
        gpu_threads_(gpu_threads),
        block_scalars_(block_scalars),
        // The offset moves on for the whole before PyTorch finds that it must halve it.
        wasted_blocks_(count > most_scalars_ ? Blocks(count) : 0),
        total_blocks_(wasted_blocks_ + CountParts(count)) {}

  uint64_t block_scalars() const { return block_scalars_; }
  uint64_t total_blocks() const { return total_blocks_; }
  uint64_t memory_bytes() const { return blocks_by_count_.size() * 64; }  // A map's nodes.

  // The last launch has no end, so that it covers a tile's padding.
  Launch Find(uint64_t scalar) const {
    uint64_t first = 0;
    uint64_t block = wasted_blocks_;
    uint64_t count = count_;
    while (count > most_scalars_) {
      const uint64_t half = count / 2;
      if (scalar - first < half) {
        count = half;
        continue;
      }
      block += blocks_by_count_.at(half);
      first += half;
      count -= half;
    }
    return {first, first + count == count_ ? UINT64_MAX : first + count, Threads(count), block};
  }

 private:
  uint64_t Threads(uint64_t count) const {
    return std::min<uint64_t>(gpu_threads_, RoundUp(std::max<uint64_t>(count, 1), kBlockThreads));
  }

  uint64_t Blocks(uint64_t count) const {
    return DivideRoundingUp(count, Threads(count) * block_scalars_);
  }

  // Halving gives only two sizes at each depth.
  uint64_t CountParts(uint64_t count) {
    if (const auto known = blocks_by_count_.find(count); known != blocks_by_count_.end()) {
      return known->second;
    }
    const uint64_t blocks = count <= most_scalars_
                                ? Blocks(count)
                                : CountParts(count / 2) + CountParts(count - count / 2);
    return blocks_by_count_[count] = blocks;
  }

  uint64_t count_;
  uint64_t most_scalars_;
  uint64_t gpu_threads_;
  uint64_t block_scalars_;
  std::map<uint64_t, uint64_t> blocks_by_count_;
  uint64_t wasted_blocks_;
  uint64_t total_blocks_;
};

// What a scalar takes from its block.
struct Share {
  size_t words;
  size_t sharers = 1;  // This many scalars make their values together, from all their words.
};

// The words of a tile's scalars, each of which has a block of its own.
struct Blocks {
  void Draw(const Launches& launches, uint64_t seed, uint64_t first_block, Share share,
            const Tile& tile) {
    count = tile.padded_count() * kGroupScalars;
    ForEachRun(tile.Padded(), UINT64_MAX, [&](size_t at, uint64_t first, size_t length) {
      while (length > 0) {
        const Launches::Launch launch = launches.Find(first);
        const size_t inside = std::min<uint64_t>(length, launch.end - first);
        CutIntoRows(at, first - launch.first, inside, launch.threads, [&](const RowPiece& piece) {
          const uint64_t block = first_block + launch.block + piece.row / launches.block_scalars();
          const size_t place = piece.row % share.sharers;
          const size_t skipped = (piece.row - place) * share.words;
          std::array<uint32_t*, kBlockWords> out = {};
          for (size_t w = 0; w < kBlockWords; ++w) {
            out[(skipped + w) % kBlockWords] = words[w] + piece.at;
          }
          PhiloxAcrossStreams(seed, block, Low32(piece.column), piece.count, out);
          std::fill_n(places + piece.at, piece.count, place);
        });
        at += inside;
        first += inside;
        length -= inside;
      }
    });
  }

  size_t count;
  // Word w of each scalar, counting from the first that it takes. A row's padding spills over.
  alignas(64) uint32_t words[kBlockWords][kTileScalars + 2 * kGroupPadding];
  alignas(64) uint8_t places[kTileScalars];  // Among its sharers.
};

using ConvertBlocks = std::function<void(const Blocks& blocks, std::byte* out)>;

absl::StatusOr<Source> FromBlocks(ProfileContext& context, Share share, uint64_t work,
                                  ConvertBlocks convert) {
  TW_ASSIGN_OR_RETURN(const absl::int128 sms, context.options.Integer("sms", 1, 4096, 132));
  TW_ASSIGN_OR_RETURN(const absl::int128 sm_threads,
                      context.options.Integer("threads_per_sm", kBlockThreads, 16384, 2048));
  const uint64_t offset = context.spec.counter_offset;
  if (offset % kBlockWords != 0) {
    return Invalid("offset is %d, but PyTorch's CUDA generator has only multiples of 4", offset);
  }
  const size_t bytes = context.dtype.scalar().size();
  const Launches launches(context.count, bytes,
                          static_cast<uint64_t>(sms * (sm_threads / kBlockThreads)) * kBlockThreads,
                          kBlockWords / share.words);
  const auto sample = [=, seed = context.spec.seed, convert = std::move(convert)](const Tile& tile,
                                                                                  std::byte* out) {
    Blocks blocks;
    blocks.Draw(launches, seed, offset / kBlockWords, share, tile);
    convert(blocks, out);
  };
  return MakeSource(
      TileRule{.work_per_scalar = work,
               .work_per_run = 100,
               .table_bytes = launches.memory_bytes(),
               .next_counter = offset + absl::uint128(launches.total_blocks()) * kBlockWords,
               .sample = sample});
}

// cuRAND's uniform on (0, 1], for scalar i. It is that scalar's first or second.
template <class W>
W OpenUnit(const Blocks& blocks, size_t i, size_t which = 0) {
  const auto* words = blocks.words + which * kWordsIn<W>;
  if constexpr (sizeof(W) == 8) {
    return LowFraction<double>(words[0][i] ^ uint64_t{words[1][i]} << 21, 53) + 0x1p-54;
  } else {
    return static_cast<float>(words[0][i]) * 0x1p-32F + 0x1p-33F;
  }
}

template <class W>
absl::StatusOr<Source> Uniform(ProfileContext& context) {
  const DType dtype = context.dtype.scalar();
  TW_ASSIGN_OR_RETURN(const FloatBounds bounds, ReadFloatBounds(context, dtype));
  return FromBlocks(context, {kWordsIn<W>}, 12, [=](const Blocks& blocks, std::byte* out) {
    alignas(64) W x[kTileScalars];
    for (size_t i = 0; i < blocks.count; ++i) x[i] = OpenUnit<W>(blocks, i);
    WriteUniforms(x, blocks.count, bounds, dtype, out);
  });
}

absl::StatusOr<Source> Integers(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const Remainders range, ReadRemainders(context));
  const auto convert = [=, bytes = context.dtype.size()](const Blocks& blocks, std::byte* out) {
    if (!range.wide()) return range.Write(blocks.words[0], blocks.count, bytes, out);
    alignas(64) uint32_t words[2 * kTileScalars];
    for (size_t i = 0; i < blocks.count; ++i) {
      words[2 * i] = blocks.words[0][i];
      words[2 * i + 1] = blocks.words[1][i];
    }
    range.Write(words, blocks.count, bytes, out);
  };
  return FromBlocks(context, {range.wide() ? 2U : 1U}, 24, convert);
}

// Two scalars share a Box-Muller pair, of which the first has the sine and the second the cosine.
template <class W>
absl::StatusOr<Source> Normal(ProfileContext& context) {
  const DType dtype = context.dtype.scalar();
  TW_ASSIGN_OR_RETURN(const Affine moments, ReadPartMoments(context, kDTypeOf<W>));
  return FromBlocks(context, {kWordsIn<W>, 2}, 30, [=](const Blocks& blocks, std::byte* out) {
    const size_t count = blocks.count;
    alignas(64) W z[kTileScalars];
    alignas(64) W angles[kTileScalars];
    for (size_t i = 0; i < count; ++i) {
      z[i] = OpenUnit<W>(blocks, i);
      angles[i] = sizeof(W) == 8 ? OpenUnit<W>(blocks, i, 1) * static_cast<W>(kTwoPi)
                                 : static_cast<W>(blocks.words[1][i]);
    }
    if constexpr (sizeof(W) == 4) {
      constexpr double kStep = static_cast<float>(kTwoPi) * 0x1p-32;
      ScaleFused(angles, count, {.scale = kStep, .shift = kStep / 2});
    }
    math::Radii(z, count);
    math::MultiplyBySinOrCos(z, count, angles, blocks.places);
    ScaleFused(z, count, moments);
    WriteValues(z, count, dtype, out);
  });
}

template <class W>
absl::StatusOr<Source> CudaBernoulli(ProfileContext& context) {
  TW_ASSIGN_OR_RETURN(const double p, ReadProbability(context));
  const auto convert = [p = static_cast<W>(p), dtype = context.dtype](const Blocks& blocks,
                                                                      std::byte* out) {
    WriteFlags(blocks.count, dtype, [&](size_t i) { return OpenUnit<W>(blocks, i) < p; }, out);
  };
  return FromBlocks(context, {kWordsIn<W>}, 12, convert);
}

constexpr Case kCases[] = {
    {"uniform", kUpToSingle | kComplex64, Uniform<float>},
    {"uniform", kDouble | kComplex128, Uniform<double>},
    {"uniform", kBool | kIntegers, Integers},
    {"normal", kUpToSingle | kComplex64, Normal<float>},
    {"normal", kDouble | kComplex128, Normal<double>},
    {"bernoulli", kBool | kCommonIntegers | kUpToSingle, CudaBernoulli<float>},
    {"bernoulli", kDouble, CudaBernoulli<double>},
};

}  // namespace
}  // namespace torch

constinit const Cases kTorchCuda = torch::kCases;

}  // namespace tensorwell::internal::profiles
