#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "tensorwell/core/number.h"
#include "tensorwell/core/shape.h"
#include "tensorwell/core/window.h"

namespace tensorwell {

// A tensor-valued parameter. Copies share the values.
class ParameterTensor {
 public:
  // `values` is row-major. A generator refuses a count that does not match `shape`.
  ParameterTensor(Shape shape, std::vector<double> values);
  explicit ParameterTensor(std::vector<double> values);

  // Stands for a tensor whose values were left out, as in a response's header. It can be printed
  // and compared, but not generated from.
  static ParameterTensor Elided(Shape shape, std::string sha256_hex);

  const Shape& shape() const;
  std::span<const double> values() const;
  bool elided() const;

  // Of the values as little-endian float64, in hex. Computed once.
  const std::string& sha256() const;

  // An elided tensor equals the tensor that it stands for.
  friend bool operator==(const ParameterTensor& a, const ParameterTensor& b);

 private:
  struct Data;
  std::shared_ptr<Data> data_;
};

struct Spec;

// Limits on a recipe with its operands written out: how many it has, counting their lists and files
// too; how many values those hold; and how many distributions and steps lie on one path through it.
inline constexpr uint64_t kMaxOperands = 1024;
inline constexpr uint64_t kMaxOperandValues = uint64_t{1} << 24;
inline constexpr uint64_t kMaxOperandChain = 100;

namespace internal {
struct WrittenSize {
  uint64_t operands = 0;
  uint64_t values = 0;
  uint64_t chain = 0;
};
}  // namespace internal

// What an operand takes from the spec that it is part of, as a recipe in braces does if it sets no
// seed, or neither a stream nor a name.
struct Inheritance {
  bool seed = false;
  bool stream = false;  // It is derived from the outer stream and offset, and the operand's place.

  friend bool operator==(const Inheritance&, const Inheritance&) = default;
};

// Another tensor, or a window of it, as an argument. Only the parts that a read needs are made.
// Copies share the spec.
//
//   Distribution{"normal", {{"stddev", Operand(scale_spec)}}}
class Operand {
 public:
  explicit Operand(Spec spec, Window window = {}, Inheritance inherits = {});

  const Spec& spec() const;  // What it inherits is 0 here.
  const Window& window() const;
  Inheritance inherits() const;

  // For the library's own use. It counts this operand too.
  const internal::WrittenSize& written_size() const;

  friend bool operator==(const Operand& a, const Operand& b);

 private:
  struct Data;
  std::shared_ptr<const Data> data_;
};

// A number, a tensor, a word (`xla` in `layout=xla`) or an operand. A flag is the number 0 or 1.
using Value = std::variant<Number, ParameterTensor, std::string, Operand>;

struct Argument {
  std::string name;
  Value value;

  friend bool operator==(const Argument&, const Argument&) = default;
};

// A name with named arguments, as in `normal(mean=0, stddev=0.02)` or `tensorflow(seed2=7)`:
//
//   Distribution{"normal", {{"stddev", 0.02}}}
//   Distribution{.name = "normal", .steps = {{"tril", {{"k", -1}}}}}      // normal | tril(k=-1)
//   Distribution{"cast", {{"x", Operand(spec)}}}                          // An operand alone.
//   Distribution{"concat", {{"x", Operand(a)}, {"x", Operand(b)}}}
struct Call {
  std::string name;  // A distribution with steps may leave it empty, for the dtype's default range.
  std::vector<Argument> arguments = {};
  std::vector<Call> steps = {};  // Only of a distribution: what is done to its values, in order.

  // Null if the argument was left out.
  const Value* Find(std::string_view argument) const;

  // Adds the argument, or replaces it.
  void Set(std::string_view argument, Value value);

  friend bool operator==(const Call&, const Call&) = default;
};

using Distribution = Call;
using Profile = Call;
using Step = Call;

inline constexpr size_t kMaxSteps = 16;

// One parameter of a distribution, step or profile. Parsing, printing, help and the wire follow
// from it.
struct Parameter {
  enum Kind {
    kReal,          // A float64.
    kExact,         // A number that stays exact when whole: a bound, a constant, a seed.
    kRealOrTensor,  // A float64, or a tensor of them. A tensor is a list, an array or an operand.
    kTensor,
    kFlag,
    kWord,
    kExactOrTensor,
    kName,  // Any text, kept as it is.
    kNameOrTensor,
    kList,  // Of a few numbers, such as sizes or axes. It is never an operand, and never elided.
  };
  enum Style {
    kPositional,  // Printed without its name, while no earlier parameter is missing.
    kNamed,       // Printed with its name.
    kRepeated,    // As kPositional, and given any number of times. Later parameters need names.
  };

  std::string_view name;
  Kind kind = kReal;
  Style style = kPositional;
  std::string_view default_text = {};  // For help: "0", "the dtype's least". Empty if required.
  std::array<std::string_view, 3> synonyms = {};  // Read as `name`, and never printed.
  std::string_view reciprocal = {};  // Others' name for 1 / this. Refused, with the conversion.
};

struct Signature {
  std::string_view name;
  std::span<const Parameter> parameters;
  std::string_view summary;  // One line, for help.
};

// Everything that this release knows, in the order of the docs.
std::span<const Signature> DistributionSignatures();
std::span<const Signature> StepSignatures();
std::span<const Signature> ProfileSignatures();

// Reads the file named by `@path`. Only clients supply one: without it, `@path` is refused.
using TensorLoader = std::function<absl::StatusOr<ParameterTensor>(const std::string& path)>;

// Read "normal", "Normal(0, 0.02)", "normal(stddev=[1,2,3])", "normal | tril". Names come back in
// canonical form, and positional arguments get theirs. Values are checked later, by the generator.
absl::StatusOr<Distribution> ParseDistribution(std::string_view text,
                                               const TensorLoader& loader = {});
absl::StatusOr<Profile> ParseProfile(std::string_view text);

// Text that the parsers read back. A tensor with more than `elide_above` values is written as
// `sha256:HEX[SHAPE]`, which parses to an elided tensor.
std::string FormatDistribution(const Distribution& distribution,
                               std::optional<size_t> elide_above = std::nullopt);
std::string FormatProfile(const Profile& profile);

// "normal(mean=0, stddev=1)", for help.
std::string FormatSignature(const Signature& signature);

}  // namespace tensorwell
