#include "tensorwell/core/profiles/spare_first.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

namespace tensorwell::internal::profiles {
namespace {

class SpareFirst final : public SequenceSource {
 public:
  SpareFirst(std::span<const std::byte> first, std::unique_ptr<const SequenceSource> rest)
      : first_(first.begin(), first.end()), rest_(std::move(rest)) {}

  std::unique_ptr<Cursor> NewCursor() const override { return std::make_unique<Shifted>(*this); }
  absl::uint128 Work(const Extent& extent) const override { return rest_->Work(extent); }
  uint64_t cursor_bytes() const override { return sizeof(Shifted) + rest_->cursor_bytes(); }
  uint64_t memory_bytes() const override { return rest_->memory_bytes(); }

 private:
  class Shifted final : public Cursor {
   public:
    explicit Shifted(const SpareFirst& source)
        : first_(source.first_), rest_(source.rest_->NewCursor()) {}

    bool Read(uint64_t first, size_t count, std::byte* out,
              const Cancellation* cancellation) override {
      if (count == 0) return true;
      if (first > 0) return rest_->Read(first - 1, count, out, cancellation);
      return rest_->Read(0, count - 1, std::ranges::copy(first_, out).out, cancellation);
    }

   private:
    std::span<const std::byte> first_;
    std::unique_ptr<Cursor> rest_;
  };

  std::vector<std::byte> first_;
  std::unique_ptr<const SequenceSource> rest_;
};

}  // namespace

Source WithFirstScalar(std::span<const std::byte> first, Source rest) {
  rest.sequence = std::make_unique<SpareFirst>(first, std::move(rest.sequence));
  return rest;
}

}  // namespace tensorwell::internal::profiles
