#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tensorwell/core/call.h"
#include "tensorwell/core/distributions/sampler.h"

// A row holds everything that the rest of the project knows about one distribution or step. It
// stands at the end of the operation's own file, and that folder's table.cc lists it. Recipes,
// help, Python, the wire, plans' warnings and the choice of a GPU kernel all follow from it.
namespace tensorwell::internal {

// The default of every field of a row. Its conversion is no constant and has no definition, so a
// row that leaves out a field does not compile.
struct EveryRowMustSetThisField {
  template <class T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};
inline constexpr EveryRowMustSetThisField kRequired;

// A bound on the finite magnitudes of a float32 tensor, if its parameters give one that is of use.
// nvfp4's default scale comes from it, so changing one changes that tensor's recipe. A row is asked
// only once each operand has been replaced by a list of its least and greatest finite values.
using Magnitude = std::optional<double>;

// Random lengths of rows, which tensors share by giving them the same name.
struct SharedLengths {
  std::string name;
  uint64_t least;
  uint64_t greatest;
  Shape shape;  // There is one length for each element.
};
// `shape` is that of the Target. Empty if this call's lengths are not random ones.
using LengthsFunction = std::optional<SharedLengths>(const Call& call, const Shape& shape);

// The kernels of core/cuda. Any other tensor is made on the CPU and then copied.
enum class GpuKernel { kNone, kBits, kBernoulli, kUniform, kNormal, kTruncatedNormal };

// Every function but `make` gets a call from a generator's spec, whose defaults are spelt out.
struct DistributionRow {
  using MakeFunction = SamplerOr(SamplerContext& context);
  using MagnitudeFunction = Magnitude(const Call& call);

  std::string_view name = kRequired;
  // A synonym must be what NumPy, PyTorch, JAX or TensorFlow calls the very same number.
  std::span<const Parameter> parameters = kRequired;
  // One line, for help.
  std::string_view summary = kRequired;
  // Checks the arguments, and makes the sampler.
  MakeFunction* make = kRequired;
  // Whether it draws from the spec's stream and offset.
  bool uses_counters = kRequired;
  // Null if there is never a bound.
  MagnitudeFunction* magnitude = kRequired;
  // Null if it uses no shared lengths.
  LengthsFunction* lengths = kRequired;
  // The kernel that makes the same bytes when every argument is a number, and there are no steps.
  GpuKernel gpu = kRequired;
};

// The call's name must be known and canonical, as CheckCall leaves it.
const DistributionRow& RowOfDistribution(const Distribution& distribution);

// Where the tails of a float32 normal end, in standard deviations.
inline constexpr double kNormalTail = 6.67;

// The greatest finite magnitude in the numbers and lists of this name, or 0.
double GreatestFinite(const Call& call, std::string_view name);
// The `magnitude` of a distribution whose values are those of its argument x.
inline Magnitude MagnitudeOfX(const Call& call) { return GreatestFinite(call, "x"); }
// An argument's number, if it is present and is no tensor.
double RealOr(const Call& call, std::string_view name, double otherwise);
// An argument that is present, whole and not negative.
uint64_t WholeOf(const Call& call, std::string_view name);

// For the two tables.
template <class Row, size_t N>
std::array<Signature, N> SignaturesOf(const std::reference_wrapper<const Row> (&rows)[N]) {
  std::array<Signature, N> signatures;
  std::ranges::transform(rows, signatures.begin(), [](const Row& row) {
    return Signature{row.name, row.parameters, row.summary};
  });
  return signatures;
}

template <class Row, size_t N>
const Row& RowNamed(const std::reference_wrapper<const Row> (&rows)[N], std::string_view name) {
  for (const Row& row : rows) {
    if (row.name == name) return row;
  }
  std::abort();
}

}  // namespace tensorwell::internal
