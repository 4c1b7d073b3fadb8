#include "tensorwell/core/spec/operand.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "tensorwell/core/status.h"

namespace tensorwell {
namespace internal {
namespace {

// Calls `visit(argument)` for those of the distribution, and then of each step.
template <class SomeCall, class Visit>
void ForEachArgument(SomeCall& distribution, const Visit& visit) {
  for (auto& argument : distribution.arguments) visit(argument);
  for (auto& step : distribution.steps) {
    for (auto& argument : step.arguments) visit(argument);
  }
}

// The sums saturate, because forty recipes that each use the last twice hold 2^40 operands.
WrittenSize SizeOfOperands(const Distribution& distribution) {
  constexpr uint64_t kFar = uint64_t{1} << 62;
  WrittenSize size;
  ForEachArgument(distribution, [&](const Argument& argument) {
    const auto* operand = std::get_if<Operand>(&argument.value);
    if (operand == nullptr) return;
    const WrittenSize& own = operand->written_size();
    size = {.operands = std::min(kFar, size.operands + own.operands),
            .values = std::min(kFar, size.values + own.values),
            .chain = std::max(size.chain, own.chain)};
  });
  size.chain += 1 + distribution.steps.size();
  return size;
}

WrittenSize SizeAsOperand(const Spec& spec, const Window& window) {
  const Distribution none;
  const Distribution& distribution = spec.distribution ? *spec.distribution : none;
  WrittenSize size = SizeOfOperands(distribution);
  ++size.operands;
  const auto count_values = [&](const Argument& argument) {
    const auto* tensor = std::get_if<ParameterTensor>(&argument.value);
    if (tensor == nullptr) return;
    ++size.operands;
    size.values += tensor->values().size();
  };
  ForEachArgument(distribution, count_values);
  if (spec.profile) ForEachArgument(*spec.profile, count_values);
  for (const AxisSlice& slice : window)
    size.values += slice.indices ? slice.indices->values().size() : 0;
  return size;
}

}  // namespace

absl::Status CheckWrittenSize(const Distribution& distribution) {
  const WrittenSize size = SizeOfOperands(distribution);
  if (size.operands > kMaxOperands) {
    return Invalid(
        "written out, the recipe has %d operands and lists, but the limit is %d; a tensor counts "
        "each time "
        "that it is used, so use fewer",
        size.operands, kMaxOperands);
  }
  if (size.values > kMaxOperandValues) {
    return Invalid(
        "written out, the recipe's operands have %d values in lists and files, but the limit is "
        "%d; give a large one to this recipe directly",
        size.values, kMaxOperandValues);
  }
  if (size.chain <= kMaxOperandChain) return absl::OkStatus();
  return Invalid(
      "through its operands, the recipe is %d distributions and steps deep, but the limit is %d; "
      "use fewer",
      size.chain, kMaxOperandChain);
}

bool HasOperands(const Spec& spec) {
  return spec.distribution && SizeOfOperands(*spec.distribution).operands > 0;
}

bool HasStreams(const Spec& spec) {
  const Engine engine = spec.engine.value_or(Engine::kPhilox4x32);
  return !spec.profile && (engine == Engine::kPhilox4x32 || engine == Engine::kArs7);
}

Spec Standalone(const Spec& outer, size_t call, size_t argument) {
  const std::vector<Argument>& arguments =
      (call == 0 ? *outer.distribution : outer.distribution->steps[call - 1]).arguments;
  const std::string& name = arguments[argument].name;
  const auto& operand = std::get<Operand>(arguments[argument].value);
  Spec spec = operand.spec();
  if (operand.inherits().seed) spec.seed = outer.seed;
  if (!operand.inherits().stream) return spec;
  const auto earlier =
      std::ranges::count(std::span(arguments).first(argument), name, &Argument::name);
  spec.stream = HasStreams(spec)
                    ? StreamForName(FormatText("%d/%d/%d/%s/%d", outer.stream, outer.counter_offset,
                                               call, name, earlier))
                    : 0;
  return spec;
}

void ForEachParameterTensor(const Spec& spec,
                            absl::FunctionRef<void(const ParameterTensor&)> visit) {
  if (!spec.distribution) return;
  ForEachArgument(*spec.distribution, [&](const Argument& argument) {
    if (const auto* tensor = std::get_if<ParameterTensor>(&argument.value)) visit(*tensor);
    if (const auto* operand = std::get_if<Operand>(&argument.value))
      ForEachParameterTensor(operand->spec(), visit);
  });
}

absl::Status ChangeEachSpec(Spec& spec, absl::FunctionRef<absl::Status(Spec&)> change) {
  if (!spec.distribution) return change(spec);
  absl::Status status = CheckWrittenSize(*spec.distribution);
  ForEachArgument(*spec.distribution, [&](Argument& argument) {
    auto* operand = std::get_if<Operand>(&argument.value);
    if (operand == nullptr || !status.ok()) return;
    Spec inner = operand->spec();
    status = ChangeEachSpec(inner, change);
    *operand = Operand(std::move(inner), operand->window(), operand->inherits());
  });
  return status.ok() ? change(spec) : status;
}

absl::Status ChangeParameterTensors(Spec& spec,
                                    absl::FunctionRef<absl::Status(ParameterTensor&)> change) {
  return ChangeEachSpec(spec, [&](Spec& each) {
    absl::Status status;
    if (!each.distribution) return status;
    ForEachArgument(*each.distribution, [&](Argument& argument) {
      auto* tensor = std::get_if<ParameterTensor>(&argument.value);
      if (tensor != nullptr && status.ok()) status = change(*tensor);
    });
    return status;
  });
}

}  // namespace internal

struct Operand::Data {
  Spec spec;
  Window window;
  Inheritance inherits;
  internal::WrittenSize size;
};

Operand::Operand(Spec spec, Window window, Inheritance inherits) {
  // So that equal recipes compare equal.
  if (inherits.seed) {
    spec.seed = 0;
    spec.negative_seed = false;
  }
  if (inherits.stream) {
    spec.stream = 0;
    spec.name.reset();
  }
  const internal::WrittenSize size = internal::SizeAsOperand(spec, window);
  data_ = std::make_shared<const Data>(Data{std::move(spec), std::move(window), inherits, size});
}

const Spec& Operand::spec() const { return data_->spec; }
const Window& Operand::window() const { return data_->window; }
Inheritance Operand::inherits() const { return data_->inherits; }
const internal::WrittenSize& Operand::written_size() const { return data_->size; }

bool operator==(const Operand& a, const Operand& b) {
  return a.data_ == b.data_ ||
         (a.inherits() == b.inherits() && a.window() == b.window() && a.spec() == b.spec());
}

}  // namespace tensorwell
