#include <filesystem>

#include "../expect.h"
#include "parts.h"
#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/output_file.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/files/writer.h"
#include "tensorwell/core/recipe.h"

namespace released {
namespace {

namespace tw = tensorwell;
using tw::FileFormat;

tw::Reader Open(std::string_view recipe) {
  return Must(Must(tw::Generator::Create(Must(tw::ParseRecipe(recipe)))).Open());
}

tw::ChunkSource SourceOf(const tw::Reader& reader) {
  return [&](const tw::ChunkVisitor& visitor) { return tw::VisitChunks(reader, {}, visitor); };
}

void UseOutputFiles() {
  tw::OutputFile file = Must(tw::OutputFile::Open("a"));
  Must(file.Append(std::as_bytes(std::span("abc", 3))));
  Expect(!std::filesystem::exists("a"));
  Must(file.Commit());
  Expect(std::filesystem::file_size("a") == 3);
}

void UseTensorFiles() {
  const tw::Reader reader = Open(kRecipe);
  const tw::TensorInfo info{.dtype = reader.dtype(), .shape = reader.shape()};
  Must(tw::WriteTensorFile("t.npy", FileFormat::kNpy, info, SourceOf(reader)));
  Must(tw::WriteTensorFile("t.safetensors", FileFormat::kSafetensors, info, SourceOf(reader)));
  Expect(Sha256Hex(Must(tw::LoadTensor("t.safetensors")).bytes()) == kDigest);
  Expect(Must(tw::LoadParameterTensor("t.npy")).shape() == reader.shape());
  Expect(absl::IsNotFound(tw::TensorFile::Open("absent.npy").status()));

  tw::TensorFile file = Must(tw::TensorFile::Open("t.npy"));
  std::vector<std::byte> bytes(96);
  Must(file.Read(0, std::span(bytes).first(40)));
  Must(file.Read(10, std::span(bytes).subspan(40)));
  Expect(Sha256Hex(bytes) == kDigest && file.header().shape == reader.shape());

  Expect(!Must(tw::CompareFile("t.npy", FileFormat::kNpy, info, SourceOf(reader))));
  const tw::Reader other = Open("float32[4,6] constant(0.5)");
  const auto found = Must(tw::CompareFile("t.npy", FileFormat::kNpy, info, SourceOf(other)));
  Expect(found && found->coordinates == std::vector<int64_t>{0, 0} && !found->message.empty());
}

}  // namespace

void UseFiles() {
  UseOutputFiles();
  UseTensorFiles();
}

}  // namespace released
