#include <algorithm>
#include <filesystem>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/format.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/files/shuffle_npy.h"
#include "tensorwell/core/files/writer.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/sha256.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::Difference;
using tw::DType;
using tw::FileFormat;
using tw::OutputOptions;

static_assert(FileFormat::kNpy == FileFormat{0} && FileFormat::kSafetensors == FileFormat{1} &&
              FileFormat::kRaw == FileFormat{2});
static_assert(Difference::kMissing == 0 && Difference::kShort == 1 && Difference::kHeader == 2 &&
              Difference::kValue == 3 && Difference::kLong == 4);
static_assert(OutputOptions::kOverwrite == 0 && OutputOptions::kReplaceName == 1 &&
              OutputOptions::kKeep == 2);
static_assert(tw::kNpyMagic == "\x93NUMPY" && tw::kPreambleBytes >= 12 &&
              tw::kMaxHeaderBytes >= 100'000'000);

tw::Reader Open(std::string_view recipe) {
  return Must(Must(tw::Generator::Create(Must(tw::ParseRecipe(recipe)))).Open());
}

tw::ChunkSource SourceOf(const tw::Reader& reader) {
  return [&](const tw::ChunkVisitor& visitor) { return tw::VisitChunks(reader, {}, visitor); };
}

void UseFormats() {
  Expect(tw::FormatExtension(FileFormat::kRaw) == "bin");
  Expect(tw::FormatForExtension(".NPY") == FileFormat::kNpy);
  Expect(Must(tw::FormatForOutput("a.safetensors")) == FileFormat::kSafetensors);
  Must(tw::CheckFormatHolds(FileFormat::kSafetensors, DType::kBfloat16));
  Expect(Must(tw::CountBytes(tw::Shape{2, 3}, 4)) == 24);
  Expect(tw::JsonString("a\"\n") == R"("a\"\n")");
}

void UseHeaders() {
  const tw::TensorInfo info{.dtype = DType::kInt16,
                            .shape = {2, 3},
                            .name = "w",
                            .recipe = "int16[4,3]",
                            .window = "0:2"};
  const std::string npy =
      Must(tw::EncodeHeader(FileFormat::kNpy, {DType::kInt16, {2, 3}, "", "", ""}));
  Expect(tw::NpyTypeText(DType::kInt16) == "'<i2'" &&
         npy == tw::EncodeNpyHeader("'<i2'", info.shape));
  Expect(Must(tw::NpyHeaderBytes(npy.substr(0, tw::kPreambleBytes))) == 128);
  const tw::FileHeader array = Must(tw::ParseNpyHeader(npy));
  Expect(array.format == FileFormat::kNpy && array.dtype == info.dtype &&
         array.type_text == "'<i2'");
  Expect(array.element_bytes == 2 && array.shape == info.shape);
  Expect(!array.big_endian && !array.fortran_order);
  Expect(array.data_offset == 128 && array.data_bytes == 12 && array.file_bytes == 140);

  const std::string safe = Must(tw::EncodeSafetensorsHeader(info));
  Expect(tw::SafetensorsTypeText(DType::kBfloat16) == "BF16");
  Expect(Must(tw::SafetensorsHeaderBytes(safe.substr(0, tw::kPreambleBytes))) == safe.size());
  const tw::FileHeader named = Must(tw::ParseSafetensorsHeader(safe));
  Expect(named.name == info.name && named.recipe == info.recipe && named.window == info.window);
  Expect(Must(tw::ParseSafetensorsHeader(safe, "w")).type_text == "I16");
}

void UseOutputFiles() {
  Must(tw::CreateFolders("out/deep"));
  tw::OutputFile file =
      Must(tw::OutputFile::Open("out/deep/a", {.existing = OutputOptions::kReplaceName,
                                               .expected_bytes = 3,
                                               .cancellation = nullptr,
                                               .allow_unnamed = false}));
  Must(file.Append(std::as_bytes(std::span("abc", 3))));
  tw::RemoveAbandonedTemporaries("out/deep");
  Expect(!std::filesystem::exists("out/deep/a"));
  Must(file.Commit());
  file = Must(tw::OutputFile::Open("out/deep/a", {OutputOptions::kKeep, 0, nullptr, true}));
  Expect(absl::IsAlreadyExists(file.Commit()) && Must(tw::ReadWholeFile("out/deep/a", 3)) == "abc");
}

void UseTensorFiles() {
  const tw::Reader reader = Open(kRecipe);
  const tw::TensorInfo info = tw::DescribeWindow(reader);
  Expect(info.recipe == reader.generator().recipe() && info.shape == reader.shape());
  Expect(tw::DescribeWindow(reader.generator().spec(), reader.window()).recipe == info.recipe);
  const auto ignore = [](uint64_t, std::span<const std::byte>) { return absl::OkStatus(); };
  Must(tw::VisitExactly(SourceOf(reader), 96, ignore));
  Expect(absl::IsDataLoss(tw::VisitExactly(SourceOf(reader), 100, ignore)));

  Must(tw::WriteTensorFile("t.npy", FileFormat::kNpy, info, SourceOf(reader)));
  Must(tw::WriteTensorFile("t.safetensors", FileFormat::kSafetensors, info, SourceOf(reader)));
  Must(tw::WriteTensorFile("t.bin", FileFormat::kRaw, info, SourceOf(reader), OutputOptions()));
  Expect(Must(tw::FormatForInput("t.npy")) == FileFormat::kNpy);
  Expect(tw::Sha256Hex(Must(tw::LoadTensor("t.safetensors")).bytes()) == kDigest);
  Expect(Must(tw::LoadParameterTensor("t.npy")).shape() == reader.shape());
  Expect(absl::IsNotFound(tw::TensorFile::Open("absent.npy").status()));

  tw::TensorFile files[] = {Must(tw::TensorFile::Open("t.safetensors", "tensor")),
                            Must(tw::TensorFile::OpenAs("t.npy", FileFormat::kNpy)),
                            Must(tw::TensorFile::OpenRaw("t.bin", DType::kFloat32, {4, 6}))};
  for (tw::TensorFile& file : files) {
    Must(file.CheckComplete());
    std::vector<std::byte> bytes(96);
    Must(file.Read(0, std::span(bytes).first(40)));
    Must(file.ReadUnswapped(10, std::span(bytes).subspan(40)));
    Expect(tw::Sha256Hex(bytes) == kDigest && file.size() == file.header().file_bytes);
  }

  Expect(!Must(tw::CompareFile("t.npy", FileFormat::kNpy, info, SourceOf(reader))));
  const tw::Reader other = Open("float32[4,6] constant(0.5)");
  const std::optional<Difference> found =
      Must(tw::CompareFile("t.npy", FileFormat::kNpy, info, SourceOf(other), other.window()));
  Expect(found && found->kind == Difference::kValue && found->coordinates == tw::Shape{0, 0});
  Expect(found->expected == "0.5" && !found->found.empty() && !found->message.empty());
}

void UseShuffledFiles() {
  const std::vector<int64_t> indices = {3, 2, 1, 0};
  tw::OutputFile order = Must(tw::OutputFile::Open("order.npy"));
  Must(tw::AppendIndices(indices, order));
  Must(order.Commit());
  Expect(Must(tw::LoadIndices("order.npy")) == indices);

  tw::TensorFile in = Must(tw::TensorFile::Open("t.npy"));
  tw::OutputFile out = Must(tw::OutputFile::Open("reversed.npy"));
  Must(tw::AppendShuffled(in, indices, out, [](uint64_t written) { Expect(written <= 96); }));
  Must(out.Commit());
  const tw::Tensor expected = Must(tw::Generate(kRecipe, {{.step = -1}}));
  Expect(std::ranges::equal(Must(tw::LoadTensor("reversed.npy")).bytes(), expected.bytes()));
}

}  // namespace

void UseFiles() {
  UseFormats();
  UseHeaders();
  UseOutputFiles();
  UseTensorFiles();
  UseShuffledFiles();
}

}  // namespace released
