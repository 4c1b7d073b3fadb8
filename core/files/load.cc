// Whole files, as tensors and as parameters.

#include <system_error>
#include <utility>
#include <vector>

#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/internal/untyped.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/scalar.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using internal::QuotePath;

absl::StatusOr<Tensor> Load(absl::StatusOr<TensorFile> file, const fs::path& path) {
  TW_RETURN_IF_ERROR(file.status());
  TW_RETURN_IF_ERROR(file->CheckComplete());
  const FileHeader& header = file->header();
  if (!header.dtype) {
    return Invalid("%s %s; save it as float32 or another plain dtype, or in a .safetensors file",
                   QuotePath(path), internal::ExplainMissingDType(header));
  }
  TW_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(*header.dtype, header.shape));
  TW_RETURN_IF_ERROR(file->Read(0, tensor.bytes()));
  return tensor;
}

// Paths and names may both hold colons, so the longest start that is a file is the path.
absl::StatusOr<Tensor> LoadFileOrMember(const std::string& text) {
  std::error_code ignored;
  if (!fs::exists(text, ignored)) {
    for (size_t colon = text.rfind(':'); colon != std::string::npos && colon > 0;
         colon = text.rfind(':', colon - 1)) {
      const fs::path path = text.substr(0, colon);
      if (!fs::is_regular_file(path, ignored)) continue;
      return Load(TensorFile::OpenNamed(path, text.substr(colon + 1)), path);
    }
  }
  return LoadTensor(text);
}

}  // namespace

absl::StatusOr<Tensor> LoadTensor(const fs::path& path) {
  return Load(TensorFile::Open(path), path);
}

absl::StatusOr<ParameterTensor> LoadParameterTensor(const std::string& path) {
  const absl::StatusOr<Tensor> tensor = LoadFileOrMember(path);
  // The path is part of a spec, so a wrong one makes a bad spec.
  if (absl::IsNotFound(tensor.status())) return Invalid("%s", tensor.status().message());
  TW_RETURN_IF_ERROR(tensor.status());
  const DType dtype = tensor->dtype();
  if (dtype != dtype.scalar()) {
    return Invalid(
        "%s has dtype %s, but a parameter has one real number in each element; save it as floats "
        "or integers",
        QuotePath(path), dtype.name());
  }
  std::vector<double> values(tensor->element_count());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = LoadScalar(dtype, &tensor->bytes()[i * dtype.size()]).ToDouble();
  }
  return ParameterTensor(tensor->shape(), std::move(values));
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
