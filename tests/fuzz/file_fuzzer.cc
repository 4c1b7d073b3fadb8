// The input is a file. One that starts with N or S is instead a header's text, `|` and the data,
// and is framed as .npy or .safetensors: mutation seldom keeps a length field right.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/stats.h"
#include "tensorwell/tests/fuzz/checks.h"

namespace tensorwell::fuzz {
namespace {

std::string Frame(std::string_view input) {
  const bool npy = input.starts_with('N');
  if (!npy && !input.starts_with('S')) return std::string(input);
  // `|` also appears inside a .npy header.
  const size_t header_bytes = std::min(input.rfind('|'), input.size()) - 1;
  std::string file = npy ? std::string(kNpyMagic) + '\1' + '\0' : "";
  for (int i = 0; i < (npy ? 2 : 8); ++i) file += static_cast<char>(header_bytes >> (8 * i));
  file += input.substr(1, header_bytes);
  file += input.substr(std::min(header_bytes + 2, input.size()));
  return file;
}

// The path of a file in memory, which now holds `contents`.
std::string Store(std::string_view contents) {
  static const int descriptor = memfd_create("input", 0);
  Require(ftruncate(descriptor, 0) == 0 &&
              pwrite(descriptor, contents.data(), contents.size(), 0) == std::ssize(contents),
          "the input can be stored");
  return "/proc/self/fd/" + std::to_string(descriptor);
}

absl::StatusOr<FileHeader> ParseHeader(FileFormat format, std::string_view bytes) {
  return format == FileFormat::kNpy ? ParseNpyHeader(bytes) : ParseSafetensorsHeader(bytes);
}

void CheckHeader(const FileHeader& header) {
  Require(Must(CountBytes(header.shape, header.element_bytes), "an accepted shape is valid") ==
              header.data_bytes,
          "the data's size follows from the shape");
  Require(header.data_offset + header.data_bytes <= header.file_bytes, "the data is in the file");
  if (!header.dtype) return;

  const absl::StatusOr<std::string> written =
      EncodeHeader(header.format, {.dtype = *header.dtype,
                                   .shape = header.shape,
                                   .name = header.name,
                                   .recipe = header.recipe,
                                   .window = header.window});
  if (!Accepted(written)) return;
  const FileHeader again = Must(ParseHeader(header.format, *written), "a written header parses");
  const bool has_window = !header.recipe.empty() && !header.window.empty();
  Require(again.dtype == header.dtype && again.shape == header.shape &&
              again.recipe == header.recipe && (!has_window || again.window == header.window) &&
              again.data_offset == written->size(),
          "a written header reads back the same", *written);
}

void CheckData(TensorFile& file) {
  const FileHeader& header = file.header();
  if (header.data_bytes == 0) return;
  std::vector<std::byte> whole(header.data_bytes);
  Must(file.Read(0, whole), "a complete file can be read");
  const uint64_t first = whole.size() / header.element_bytes / 2;
  std::vector<std::byte> tail(whole.size() - first * header.element_bytes);
  Must(file.Read(first, tail), "a complete file can be read from its middle");
  Require(std::ranges::equal(tail, std::span(whole).last(tail.size())),
          "data does not depend on where a read starts");
}

void CheckStats(TensorFile file) {
  const absl::StatusOr<Reader> reader = OpenWindow(std::move(file));
  if (!Accepted(reader)) return;
  std::vector<std::byte> data(reader->byte_size());
  Must(reader->Fill(0, data), "a file that opens as a window can be read");
  StatsCounter counter(reader->dtype());
  counter.Add(data);
  const Stats stats = counter.Result();
  const FiniteStats finite = stats.finite.value_or(FiniteStats{});
  Require(std::reduce(finite.bins.begin(), finite.bins.end()) ==
              stats.count - stats.nan_count - stats.inf_count,
          "every finite value is in a bin");
  Require(std::isfinite(finite.mean) && std::isfinite(finite.stddev), "the moments are finite");
}

}  // namespace

void Check(std::string_view input) {
  const std::string contents = Frame(input);
  for (const FileFormat format : {FileFormat::kNpy, FileFormat::kSafetensors}) {
    const absl::StatusOr<FileHeader> header = ParseHeader(format, contents);
    if (Accepted(header)) CheckHeader(*header);
  }

  if (const auto headers = ParseSafetensorsHeaders(contents); Accepted(headers)) {
    for (const FileHeader& header : *headers) CheckHeader(header);
  }

  const std::string path = Store(contents);
  absl::StatusOr<TensorFile> file = TensorFile::Open(path);
  if (!Accepted(file)) return;
  const bool complete = Accepted(file->CheckComplete());
  if (complete) CheckData(*file);
  if (Accepted(LoadTensor(path))) Require(complete, "a truncated file is not loaded");
  if (Accepted(LoadParameterTensor(path))) Require(complete, "a truncated file is no parameter");
  CheckStats(*std::move(file));
}

}  // namespace tensorwell::fuzz
