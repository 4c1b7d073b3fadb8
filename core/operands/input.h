#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "tensorwell/core/call.h"
#include "tensorwell/core/dtype.h"
#include "tensorwell/core/kernel/read_failure.h"
#include "tensorwell/core/kernel/source.h"
#include "tensorwell/core/operands/index_map.h"

// The tensors that an operation reads, and the ways to make one from others. None of these
// functions reads a value: that waits until a tile needs it.
namespace tensorwell::internal {

// An operand, a list, a number, or the tensor before a step. Copies share the source.
struct Input {
  SharedSource source;  // In groups of kGroupScalars.
  DType dtype;          // Never a packed one.
  Shape shape;
  // For errors about its elements: "normal: stddev", and the name of an operand that has one.
  std::string label = {};
  std::string name = {};

  size_t parts() const { return dtype.scalar_count(); }
  size_t scalar_bytes() const { return dtype.scalar().size(); }
  // The scalars in axes `first_axis` and after.
  uint64_t scalar_count(size_t first_axis = 0) const;
  // Along the last axis, which there must be.
  uint64_t row_length() const { return static_cast<uint64_t>(shape.back()); }

  // Writes scalars [first, first + count), and nothing past them. Throws if it is cancelled.
  void Read(uint64_t first, uint64_t count, const Cancellation* cancellation, void* out) const;

  // Throws INVALID_ARGUMENT: "normal: stddev[3] is -1, but `requirement`".
  [[noreturn]] void RefuseElement(uint64_t scalar, const Number& value,
                                  std::string_view requirement) const;
};

// A list is float64. A number is a scalar of int64 or uint64 if one holds it, and else of float64.
Input InputOf(const ParameterTensor& tensor);
Input InputOf(const Number& number);

// Every scalar's bits are 0.
Input Zeros(DType dtype, Shape shape);

// The same scalars in groups of kGroupScalars, from any source.
SharedSource Regrouped(SharedSource source, size_t scalar_bytes);
SharedSource TilesOf(std::shared_ptr<const SequenceSource> sequence, uint64_t scalar_count,
                     size_t scalar_bytes);

// For an operand that is `chain` distributions and steps deep, each with tiles on the stack. A tile
// that this thread's stack has no room for is made on another thread, while this one waits.
SharedSource WithEnoughStack(SharedSource source, uint64_t chain);

// A string converts only to itself, and a complex number only to a complex dtype.
bool IsConvertible(DType from, DType to);
// As docs/spec/stream.md defines. A NaN that `dtype` lacks is a bad element.
Input Converted(Input input, DType dtype);

// The values that the elements of a real input may take.
struct ElementRule {
  // Those from `low` to `high` will do, if they are whole or need not be.
  double low;
  double high;
  bool whole = false;
  // Is asked about any other, and returns what it must be instead, or nothing if it too will do.
  std::function<std::string(double)> objection;

  std::string ObjectionTo(double value) const;
};
// The same, except that an element that breaks the rule is a bad one.
Input Checked(Input input, ElementRule rule);

// `function` of each element, in float64. `work` is that of one call.
Input Mapped(Input input, uint64_t work, std::function<double(double)> function);

// The tensor of this shape that takes the scalars that `map` says. It keeps `owner` alive, which
// holds the map's picks.
Input Viewed(const Input& input, IndexMap map, Shape shape,
             std::shared_ptr<const void> owner = nullptr);

// They have one dtype, and the same sizes on every other axis.
Input Concatenated(std::span<const Input> inputs, size_t axis);

// NumPy's `take`, for int64 indices. One that is outside the axis is a bad element.
Input Taken(Input input, const Input& indices, size_t axis);
std::string IndexRequirement(size_t axis, int64_t size);

// The running sums along the last axis of a real input: in float64 for floats, and for integers in
// a 64-bit dtype, at whose ends they saturate.
Input RunningSums(Input input);

}  // namespace tensorwell::internal
