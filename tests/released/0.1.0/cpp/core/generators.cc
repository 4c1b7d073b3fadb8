#include <algorithm>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/chunks.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/shuffle.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/tensor.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::DType;

static_assert(std::is_copy_assignable_v<tw::Generator> && std::is_move_assignable_v<tw::Tensor> &&
              std::is_nothrow_move_assignable_v<tw::Reader>);

void UseReaders() {
  const tw::Generator generator = Must(tw::Generator::Create(Must(tw::ParseRecipe(kRecipe))));
  Expect(generator.spec().engine == tw::Engine::kPhilox4x32 && generator.element_count() == 24);
  Expect(generator.recipe() == "float32[4,6] normal(0,2) seed=42 engine=philox4x32 version=1");
  Expect(absl::IsUnimplemented(tw::Generator::Create({.version = 1'000'000}).status()));
  Expect(Must(generator.Open({{.start = 1, .drop = true}})).shape() == tw::Shape{6});

  const tw::Reader reader = Must(generator.Open());
  Expect(reader.dtype() == DType::kFloat32 && reader.element_count() == 24);
  Expect(reader.byte_size() == 96);
  std::vector<std::byte> bytes(96);
  Must(reader.Fill(0, bytes));
  Expect(Sha256Hex(bytes) == kDigest);
  std::vector<std::byte> again(96);
  Must(tw::FillInParallel(reader, 0, again));
  Expect(again == bytes);

  tw::Cancellation cancellation;
  const tw::ReadOptions options{.threads = 2, .chunk_bytes = 18, .cancellation = &cancellation};
  again.clear();
  const tw::ChunkVisitor append = [&](uint64_t offset, std::span<const std::byte> data) {
    Expect(offset == again.size() && data.size() <= 16);
    again.insert(again.end(), data.begin(), data.end());
    return absl::OkStatus();
  };
  Must(tw::VisitChunks(reader, {}, append, options));
  Expect(again == bytes);
  cancellation.Cancel();
  Expect(cancellation.cancelled() && absl::IsCancelled(reader.Fill(0, again, &cancellation)));
  Expect(absl::IsCancelled(tw::FillInParallel(reader, 0, again, options)));
}

void UseTensors() {
  const tw::Tensor tensor = Must(tw::Generate(kRecipe));
  Expect(tensor.dtype() == DType::kFloat32 && tensor.shape() == tw::Shape{4, 6});
  Expect(tensor.element_count() == 24 && Sha256Hex(tensor.bytes()) == kDigest);
  const std::span<const float> values = Must(tensor.View<float>());
  Expect(absl::IsInvalidArgument(tensor.View<double>().status()));
  const tw::Tensor row = Must(
      tw::Generate(Must(tw::ParseRecipe(kRecipe)), {{.start = 3, .count = 1}}, {.threads = 1}));
  Expect(std::ranges::equal(Must(row.View<float>()), values.last(6)));

  const tw::Tensor half = Must(tw::Generate("float16[1] constant(0.25)"));
  Expect(tw::LoadScalar(DType::kFloat16, half.bytes().data()).ToDouble() == 0.25);
  Expect(tw::FormatElement(DType::kFloat16, half.bytes().data()) == "0.25");
}

absl::StatusOr<size_t> CountFloats(std::string_view recipe) {
  TW_ASSIGN_OR_RETURN(const tw::Tensor tensor, tw::Generate(recipe));
  TW_RETURN_IF_ERROR(tensor.View<float>().status());
  return tensor.element_count();
}

void UseMacros() {
  Expect(Must(CountFloats(kRecipe)) == 24 && !CountFloats("x").ok() &&
         !CountFloats("int8[1]").ok());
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
  Expect(Sha256Hex(Must(tw::Unshuffle(shuffled.tensor, shuffled.indices)).bytes()) == kDigest);
  Expect(Must(tw::ShuffleIndices(4, key)) == shuffled.indices);

  std::vector<std::byte> rows(96);
  Must(tw::ShuffleRows(tensor.bytes(), 4, shuffled.indices, rows));
  Expect(std::ranges::equal(rows, shuffled.tensor.bytes()));
  Must(tw::UnshuffleRows(shuffled.tensor.bytes(), 4, shuffled.indices, rows));
  Expect(Sha256Hex(rows) == kDigest);
}

}  // namespace

void UseGenerators() {
  UseReaders();
  UseTensors();
  UseMacros();
  UseShuffles();
}

}  // namespace released
