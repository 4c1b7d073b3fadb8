#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

#include "tensorwell/core/generator.h"
#include "tensorwell/core/spec.h"
#include "tensorwell/core/tensor.h"

namespace tensorwell {

// Draws one tensor after another from a seed's stream. Each starts at the counter where the last
// ended, so no two overlap, and each has a recipe that makes it again by itself. A copy goes on
// from the same place. Threads may share one.
//
// A bad argument is a fault in the test, so it throws std::invalid_argument, which test frameworks
// report with its message. The cursor then stays where it was.
class Cursor {
 public:
  explicit Cursor(uint64_t seed = 0, Counter start = {}) : state_{seed, {start}} {}

  // With the stream that `name` picks. Name it after the test, and no test's draws move another's.
  Cursor(uint64_t seed, std::string_view name) : Cursor(seed, Counter{StreamForName(name), 0}) {}

  Cursor(const Cursor& other) : state_(other.state()) {}
  Cursor& operator=(const Cursor& other);

  // Follows a framework's generator: the draws of `Cursor::WithProfile(0, "torch")` are those of
  // a script's calls after torch.manual_seed(0). Cast a negative seed. A draw that rejects is made
  // twice, to find where it ends.
  static Cursor WithProfile(uint64_t seed, std::string_view profile, Counter start = {});

  // Uniform on [low, high): `Integer(1, 7)` is a die. Name the type for another than int64_t.
  template <std::integral T = int64_t>
  T Integer(std::type_identity_t<T> low, std::type_identity_t<T> high) {
    return Uniform<T>(low, high);
  }

  // Bounds of other types lose no bits: `Integer<uint8_t>(0, 256)` is any byte, and
  // `Integer<uint8_t>(10, 300)` throws. They may change sign, as in `Integer<uint32_t>(0, -1)`.
  template <std::integral T = int64_t, std::integral Low, std::integral High>
    requires(!std::same_as<Low, T> || !std::same_as<High, T>)
  T Integer(Low low, High high) {
    const auto fits = [](absl::int128 bound) {
      const absl::int128 values = absl::int128(1) << (8 * sizeof(T));
      return bound >= -values / 2 && bound < values;
    };
    const auto cast_low = static_cast<T>(low);
    const auto cast_high = static_cast<T>(high);
    if (fits(+low) && fits(+high) && cast_low < cast_high) return Uniform<T>(cast_low, cast_high);
    return Uniform<T>(low, high);
  }

  // Uniform on [low, high). Name the type for a double.
  template <std::floating_point T = float>
  T Float(double low = 0, double high = 1) {
    return Uniform<T>(low, high);
  }

  // A size from 1 to `max`, exponentially distributed: mostly small, now and then large. Before the
  // cut at `max`, nine in ten are at most `usually_at_most`.
  int64_t Size(double usually_at_most, int64_t max);

  // Fills a span, vector or array. `distribution` is text such as "normal(0,0.02)"; without it,
  // the type gets its default range.
  template <std::ranges::contiguous_range Values>
  void Fill(Values&& values, std::string_view distribution = {}) {
    const std::span out(std::ranges::data(values), std::ranges::size(values));
    FillBytes({.dtype = DTypeOf<std::ranges::range_value_t<Values>>(),
               .shape = {std::ssize(out)},
               .distribution = Parse(distribution)},
              std::as_writable_bytes(out));
  }

  Tensor Draw(DType dtype, Shape shape, std::string_view distribution = {});

  // From a recipe that gives only those three: "bfloat16[4,8] normal".
  Tensor Draw(std::string_view recipe);

  // Where the next draw starts: `Cursor(seed(), counter())` goes on from here, or with a profile
  // `WithProfile(seed(), profile(), counter())`. Its text has what the draws so far left over.
  uint64_t seed() const { return state().seed; }
  Counter counter() const { return state().position.counter; }
  std::string profile() const;

  // Makes the last draw again, in Generate() or `tensorwell gen --recipe`. Empty before the first.
  std::string last_recipe() const;

 private:
  struct State {
    uint64_t seed = 0;
    Position position = {};
    std::optional<Generator> last = {};

    Reader OpenHere(Spec spec) const;
    void FillAndAdvance(const Reader& reader, std::span<std::byte> out);
  };

  template <class T>
  T Uniform(Number low, Number high) {
    T value = {};
    FillBytes({.dtype = DTypeOf<T>(),
               .distribution = Distribution{"uniform", {{"low", low}, {"high", high}}}},
              std::as_writable_bytes(std::span(&value, 1)));
    return value;
  }

  static std::optional<Distribution> Parse(std::string_view distribution);
  State state() const;
  void FillBytes(Spec spec, std::span<std::byte> out);
  Tensor DrawSpec(Spec spec);

  mutable std::mutex mutex_;  // Guards `state_`, for the whole of a draw.
  State state_;
};

}  // namespace tensorwell
