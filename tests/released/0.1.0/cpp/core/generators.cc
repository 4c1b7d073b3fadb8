#include <algorithm>
#include <complex>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"
#include "tensorwell/core/shuffle.h"
#include "tensorwell/core/tensor.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::DType;

static_assert(tw::DTypeOf<bool>() == DType::kBool && tw::DTypeOf<int16_t>() == DType::kInt16 &&
              tw::DTypeOf<uint64_t>() == DType::kUint64 &&
              tw::DTypeOf<float>() == DType::kFloat32 && tw::DTypeOf<double>() == DType::kFloat64 &&
              tw::DTypeOf<std::complex<float>>() == DType::kComplex64 &&
              tw::DTypeOf<std::complex<double>>() == DType::kComplex128);
static_assert(tw::ReadOptions().chunk_bytes == tw::kDefaultChunkBytes);
static_assert(std::is_copy_assignable_v<tw::Generator> && std::is_move_assignable_v<tw::Tensor> &&
              std::is_nothrow_move_assignable_v<tw::Reader>);

void UseReaders() {
  const tw::Generator generator = Must(tw::Generator::Create(Must(tw::ParseRecipe(kRecipe))));
  Expect(generator.spec().engine == tw::Engine::kPhilox4x32 && generator.element_count() == 24);
  Expect(generator.recipe() == "float32[4,6] normal(0,2) seed=42 engine=philox4x32 version=1");
  Expect(generator.next_counter() == tw::Counter{0, 6});
  Expect(absl::IsUnimplemented(tw::Generator::Create({.version = 1'000'000}).status()));
  Expect(Must(generator.Open({{.start = 1, .drop = true}})).shape() == tw::Shape{6});

  const tw::Reader reader = Must(generator.Open());
  Expect(reader.generator().spec() == generator.spec() && reader.window().size() == 2);
  Expect(reader.dtype() == DType::kFloat32 && reader.element_count() == 24);
  Expect(reader.byte_size() == 96 && !reader.sequential());
  Expect(Must(reader.Resolve({.first = 4})) == tw::Range{4, 20});
  const tw::Cost whole = reader.cost();
  const tw::Cost part = reader.cost({0, 1});
  Expect(whole.work >= part.work && part.work > 0 && whole.memory_bytes < 1 << 20);

  std::vector<std::byte> bytes(96);
  Must(reader.Fill(0, bytes));
  Expect(tw::Sha256Hex(bytes) == kDigest);
  std::vector<std::byte> again(96);
  Must(tw::FillInParallel(reader, 0, again));
  Expect(again == bytes);

  tw::Cancellation cancellation;
  const tw::ReadOptions options{.threads = 2, .chunk_bytes = 18, .cancellation = &cancellation};
  Expect(tw::ElementsPerChunk(18, DType::kFloat32) == 4);
  again.clear();
  const tw::ChunkVisitor append = [&](uint64_t offset, std::span<const std::byte> data) {
    Expect(offset == again.size() && data.size() <= 16);
    again.insert(again.end(), data.begin(), data.end());
    return absl::OkStatus();
  };
  Must(tw::VisitChunks(reader, {}, append, options));
  Expect(again == bytes && !tw::IsCancelled(&cancellation) && !tw::IsCancelled(nullptr));
  cancellation.Cancel();
  Expect(cancellation.cancelled() && absl::IsCancelled(reader.Fill(0, again, &cancellation)));
  Expect(absl::IsCancelled(tw::FillInParallel(reader, 0, again, {2, 16, &cancellation})));
}

void UseTensors() {
  const tw::Tensor tensor = Must(tw::Generate(kRecipe));
  Expect(tensor.dtype() == DType::kFloat32 && tensor.shape() == tw::Shape{4, 6});
  Expect(tensor.element_count() == 24 && tw::Sha256Hex(tensor.bytes()) == kDigest);
  const std::span<const float> values = Must(tensor.View<float>());
  Expect(absl::IsInvalidArgument(tensor.View<double>().status()));
  const tw::Tensor row =
      Must(tw::Generate(Must(tw::ParseRecipe(kRecipe)), {{3, 1}}, {.threads = 1}));
  Expect(std::ranges::equal(Must(row.View<float>()), values.last(6)));

  tw::Tensor own = Must(tw::Tensor::Allocate(DType::kUint8, {2}));
  std::ranges::fill(own.bytes(), std::byte{7});
  Expect(Must(own.View<uint8_t>())[1] == 7);
}

void UseShuffles() {
  const tw::Tensor tensor = Must(tw::Generate(kRecipe));
  const tw::ShuffleKey key{.seed = 7,
                           .stream = 1,
                           .name = {},
                           .counter_offset = 2,
                           .engine = tw::Engine::kPhilox4x32,
                           .profile = {}};
  const tw::Shuffled shuffled = Must(tw::Shuffle(tensor, key));
  Expect(shuffled.indices == std::vector<int64_t>{0, 2, 1, 3});
  Expect(tw::Sha256Hex(Must(tw::Unshuffle(shuffled.tensor, shuffled.indices)).bytes()) == kDigest);
  Expect(Must(tw::CountRows(tensor.shape())) == 4);
  Expect(Must(tw::ShuffleIndices(4, key)) == shuffled.indices);
  Expect(Must(tw::ShuffleIndices(4, {7, 1, {}, 2, key.engine, {}}, {.threads = 1})) ==
         shuffled.indices);
  Must(tw::CheckPermutation(shuffled.indices, 4));
  Expect(!tw::CheckPermutation(shuffled.indices, 5).ok());

  std::vector<std::byte> rows(96);
  Must(tw::ShuffleRows(tensor.bytes(), 4, shuffled.indices, rows));
  Expect(std::ranges::equal(rows, shuffled.tensor.bytes()));
  Must(tw::UnshuffleRows(shuffled.tensor.bytes(), 4, shuffled.indices, rows));
  Expect(tw::Sha256Hex(rows) == kDigest);
}

}  // namespace

void UseGenerators() {
  UseReaders();
  UseTensors();
  UseShuffles();
}

}  // namespace released
