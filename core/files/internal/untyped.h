#pragma once

#include <string>

#include "tensorwell/core/files/format.h"

// Files whose header gives no dtype of ours. numpy.save writes most of ml_dtypes' types as bare
// bytes, so it takes a spec to say what those are.
namespace tensorwell::internal {

// Whether the file has this dtype, or the bare bytes that stand for it in a format that lacks it.
bool MayHold(const FileHeader& header, DType dtype);

// Why the header has no dtype, to follow the file's name: "has dtype '<M8[s]', which ...".
std::string ExplainMissingDType(const FileHeader& header);

}  // namespace tensorwell::internal
