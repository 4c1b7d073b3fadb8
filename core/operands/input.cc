#include "tensorwell/core/operands/input.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

class Listed final : public Elementwise {
 public:
  explicit Listed(ParameterTensor tensor) : Elementwise(2), tensor_(std::move(tensor)) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    auto* values = reinterpret_cast<double*>(out);
    ZeroUnwanted(tile, sizeof(double), out);
    ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
      std::ranges::copy(tensor_.values().subspan(first, count), values + at);
    });
  }

 private:
  ParameterTensor tensor_;
};

class Repeated final : public Elementwise {
 public:
  Repeated(uint64_t bits, size_t bytes) : Elementwise(1), bits_(bits), bytes_(bytes) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    WithUnsigned(bytes_, [&]<class T>(T) {
      std::fill_n(reinterpret_cast<T*>(out), tile.padded_count() * kGroupScalars,
                  static_cast<T>(bits_));
    });
  }

 private:
  uint64_t bits_;
  size_t bytes_;
};

class Regrouping final : public Elementwise {
 public:
  Regrouping(SharedSource source, size_t bytes)
      : Elementwise(1), source_(*DependOn(std::move(source))), bytes_(bytes) {}

  void Sample(const Tile& tile, std::byte* out) const override {
    WithUnsigned(bytes_, [&]<class T>(T) {
      auto* scalars = reinterpret_cast<T*>(out);
      ZeroUnwanted(tile, sizeof(T), out);
      ForEachWantedRun(tile, [&](size_t at, uint64_t first, size_t count) {
        ReadRun(source_, first, count, tile.cancellation, scalars + at);
      });
    });
  }

 private:
  const TileSource& source_;
  size_t bytes_;
};

}  // namespace

uint64_t Input::scalar_count(size_t first_axis) const {
  uint64_t count = parts();
  for (const int64_t size : std::span(shape).subspan(first_axis))
    count *= static_cast<uint64_t>(size);
  return count;
}

void Input::Read(uint64_t first, uint64_t count, const Cancellation* cancellation,
                 void* out) const {
  WithUnsigned(scalar_bytes(), [&]<class T>(T) {
    for (uint64_t done = 0; done < count;) {
      const size_t taken =
          std::min<uint64_t>(count - done, kTileScalars - (first + done) % kGroupScalars);
      ReadRun(*source, first + done, taken, cancellation, static_cast<T*>(out) + done);
      ThrowIfCancelled(cancellation);
      done += taken;
    }
  });
}

void Input::RefuseElement(uint64_t scalar, const Number& value,
                          std::string_view requirement) const {
  const std::string place = shape.empty() ? "" : FormatShape(Unravel(scalar / parts(), shape));
  throw ReadFailure(Invalid("%s%s is %s, but %s%s", label, place, value.ToString(), requirement,
                            name.empty() ? "" : " (it is from tensor " + name + ")"));
}

Input InputOf(const ParameterTensor& tensor) {
  return {std::make_shared<Listed>(tensor), DType::kFloat64, tensor.shape()};
}

Input InputOf(const Number& number) {
  const std::optional<absl::int128> whole = number.ToInteger();
  const auto bits = std::bit_cast<uint64_t>(number.ToDouble());
  const bool negative_zero = whole == 0 && bits != 0;
  if (!whole || *whole < INT64_MIN || *whole > UINT64_MAX || negative_zero)
    return {std::make_shared<Repeated>(bits, 8), DType::kFloat64, {}};
  return {std::make_shared<Repeated>(absl::Int128Low64(*whole), 8),
          *whole > INT64_MAX ? DType::kUint64 : DType::kInt64,
          {}};
}

Input Zeros(DType dtype, Shape shape) {
  return {std::make_shared<Repeated>(0, dtype.scalar().size()), dtype, std::move(shape)};
}

SharedSource Regrouped(SharedSource source, size_t scalar_bytes) {
  if (source->group_scalars() == kGroupScalars) return source;
  return std::make_shared<Regrouping>(std::move(source), scalar_bytes);
}

}  // namespace tensorwell::internal
