#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "tensorwell/core/call.h"

namespace tensorwell::internal {

inline constexpr size_t kMaxNameBytes = 4096;

// The signature called `name`, in any case and with - or _. `what` is "distribution", "step" or
// "profile".
absl::StatusOr<const Signature*> FindSignature(std::span<const Signature> signatures,
                                               std::string_view what, std::string_view name);

// The parameter called `name`, likewise, or by a synonym. `value` serves only the error's advice.
absl::StatusOr<const Parameter*> FindParameter(const Signature& signature, std::string_view name,
                                               std::optional<Number> value);

// Refuses an unknown name, and an argument that is unknown, repeated or of the wrong kind. Then
// each Value holds the type that its Parameter::Kind says, and names are canonical.
absl::StatusOr<const Signature*> CheckCall(std::span<const Signature> signatures,
                                           std::string_view what, Call& call);

absl::Status CheckArgumentCount(const Call& call);
absl::Status CheckStepCount(size_t count);

// Puts the arguments in the parameters' order.
void SortArguments(std::span<const Parameter> parameters, Call& call);

// Typed access to a checked call. Taking a default writes it into the call, which is how a resolved
// spec comes to spell them out. With no default, a missing argument is refused.
class Arguments {
 public:
  explicit Arguments(Call& call) : call_(call) {}

  const std::string& call_name() const { return call_.name; }
  bool Has(std::string_view name) const { return call_.Find(name) != nullptr; }
  const Value* Find(std::string_view name) const { return call_.Find(name); }
  bool HasTensor() const;  // Or an operand.
  std::span<const Argument> all() const { return call_.arguments; }
  void Set(std::string_view name, Value value) { call_.Set(name, std::move(value)); }
  void Remove(std::string_view name);

  // Valid until the next change to the call.
  absl::StatusOr<const Value*> Get(std::string_view name, std::optional<Number> fallback = {});

  // These refuse a tensor.
  absl::StatusOr<Number> Exact(std::string_view name, std::optional<Number> fallback = {});
  absl::StatusOr<double> Real(std::string_view name, std::optional<Number> fallback = {});

  // Refuses a number that is not whole, or lies outside [least, greatest].
  absl::StatusOr<absl::int128> Integer(std::string_view name, absl::int128 least,
                                       absl::int128 greatest, std::optional<Number> fallback = {});

  std::string Word(std::string_view name, std::string_view fallback);

  // INVALID_ARGUMENT: "normal: stddev is -1, but `requirement`".
  absl::Status Refuse(std::string_view name, const Number& value,
                      std::string_view requirement) const;

 private:
  Call& call_;
};

}  // namespace tensorwell::internal
