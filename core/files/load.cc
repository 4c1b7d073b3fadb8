// Whole files, as tensors and as parameters.

#include <algorithm>
#include <system_error>
#include <utility>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/internal/untyped.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using internal::QuotePath;

// The dtype of a whole file.
absl::StatusOr<DType> CheckLoadable(const TensorFile& file) {
  TW_RETURN_IF_ERROR(file.CheckComplete());
  if (const std::optional<DType> dtype = file.header().dtype) return *dtype;
  return Invalid("%s %s; save it as float32 or another plain dtype, or in a .safetensors file",
                 QuotePath(file.path()), internal::ExplainMissingDType(file.header()));
}

// Paths and names may both hold colons, so the path is the longest prefix that names a file.
absl::StatusOr<TensorFile> OpenFileOrMember(const std::string& text) {
  std::error_code ignored;
  if (!fs::exists(text, ignored)) {
    for (size_t colon = text.rfind(':'); colon != std::string::npos && colon > 0;
         colon = text.rfind(':', colon - 1)) {
      const fs::path path = text.substr(0, colon);
      if (!fs::is_regular_file(path, ignored)) continue;
      return TensorFile::OpenNamed(path, text.substr(colon + 1));
    }
  }
  return TensorFile::Open(text);
}

}  // namespace

absl::StatusOr<Tensor> LoadTensor(const fs::path& path) {
  TW_ASSIGN_OR_RETURN(TensorFile file, TensorFile::Open(path));
  TW_ASSIGN_OR_RETURN(const DType dtype, CheckLoadable(file));
  TW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, file.header().shape));
  TW_RETURN_IF_ERROR(file.Read(0, tensor.bytes()));
  return tensor;
}

absl::StatusOr<ParameterTensor> ReadParameterTensor(TensorFile& file) {
  constexpr size_t kValuesAtOnce = size_t{1} << 16;
  TW_ASSIGN_OR_RETURN(const DType dtype, CheckLoadable(file));
  if (dtype != dtype.scalar()) {
    return Invalid(
        "%s has dtype %s, but a parameter has one real number in each element; save it as floats "
        "or integers",
        QuotePath(file.path()), dtype.name());
  }
  const Shape& shape = file.header().shape;
  TW_ASSIGN_OR_RETURN(const uint64_t byte_size, CountBytes(shape, sizeof(double)));
  TW_RETURN_IF_ERROR(CheckFitsInMemory(byte_size));
  const size_t total = byte_size / sizeof(double);
  std::vector<double> values;
  values.reserve(total);
  std::vector<std::byte> piece;
  const internal::CancellationPoll poll;
  while (values.size() < total) {
    const size_t count = std::min(kValuesAtOnce, total - values.size());
    TW_RETURN_IF_ERROR(poll.Step(count));
    piece.resize(count * dtype.size());
    TW_RETURN_IF_ERROR(file.Read(values.size(), piece));
    for (size_t i = 0; i < count; ++i) {
      values.push_back(LoadScalar(dtype, &piece[i * dtype.size()]).ToDouble());
    }
  }
  return ParameterTensor(shape, std::move(values));
}

absl::StatusOr<ParameterTensor> LoadParameterTensor(const std::string& path) {
  absl::StatusOr<TensorFile> file = OpenFileOrMember(path);
  // The path is part of a spec, so a wrong one makes a bad spec.
  if (absl::IsNotFound(file.status())) return Invalid("%s", file.status().message());
  TW_RETURN_IF_ERROR(file.status());
  return ReadParameterTensor(*file);
}

TensorLoader LoaderBeside(const fs::path& path) {
  // A pipe has no folder of its own, so its parameter files are in the current one.
  std::error_code ignored;
  const bool piped = fs::is_other(path, ignored) || path == "/dev/stdin";
  return [folder = piped ? fs::path() : path.parent_path()](const std::string& file) {
    return LoadParameterTensor(folder / file);
  };
}

}  // namespace tensorwell
