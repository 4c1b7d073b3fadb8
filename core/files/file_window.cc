// OpenWindow: a tensor file behind a Reader.

#include <memory>
#include <mutex>
#include <utility>

#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/internal/untyped.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/read/stored_bytes.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

class FileBytes final : public internal::StoredBytes {
 public:
  explicit FileBytes(TensorFile file) : file_(std::move(file)) {}

  Access access() const override {
    Access access = kDisk;
    access.is_sequential = true;
    return access;
  }

  absl::Status Read(std::span<const internal::ByteRange> ranges) const override {
    const std::lock_guard lock(mutex_);
    for (const auto& [offset, out] : ranges) {
      TW_RETURN_IF_ERROR(file_.Read(offset / file_.header().element_bytes, out));
    }
    return absl::OkStatus();
  }

 private:
  mutable std::mutex mutex_;
  mutable TensorFile file_;
};

}  // namespace

absl::StatusOr<Reader> OpenWindow(TensorFile file, const Window& window,
                                  std::optional<DType> dtype) {
  TW_RETURN_IF_ERROR(file.CheckComplete());
  const FileHeader& header = file.header();
  const std::string path = internal::QuotePath(file.path());
  if (dtype && !internal::MayHold(header, *dtype)) {
    return Invalid("%s has dtype %s, not %s", path,
                   header.dtype ? header.dtype->name() : Quote(header.type_text), dtype->name());
  }
  if (!dtype) dtype = header.dtype;
  if (!dtype) return Invalid("%s %s", path, internal::ExplainMissingDType(header));
  TW_ASSIGN_OR_RETURN(const Generator generator,
                      Generator::Create({.dtype = *dtype, .shape = header.shape}));
  return generator.OpenStored(std::make_shared<FileBytes>(std::move(file)), window);
}

}  // namespace tensorwell
