#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tensorwell/core/generator.h"

namespace tensorwell::test {

// Seeded generators of every distribution, step and profile, and windows of them. It works from the
// signatures, so it covers a new one with no change, as long as some of these values suit it. A
// read may find a bad element in an operand.
class RandomRecipes {
 public:
  explicit RandomRecipes(uint64_t seed) : random_(seed) {}

  Generator Next() {
    while (true) {
      const Signature& law = Pick(DistributionSignatures());
      const Signature* profile = Below(3) != 0 ? &Pick(ProfileSignatures()) : nullptr;
      // Most profiles lack most distributions, and each round of tries takes a while.
      int& failures = failures_[{&law, profile}];
      if (profile != nullptr && failures == 1) continue;
      std::optional<Generator> generator = Retry([&] {
        Spec spec{.dtype = AnyDType(), .shape = AnyShape(), .seed = Below(1000)};
        spec.distribution = AnyCall(law, spec.shape);
        if (profile == nullptr && Below(2) == 0) FitShapeToOperands(spec);
        if (Below(4) == 0) spec.counter_offset = random_() >> Below(64);
        if (profile != nullptr) spec.profile = AnyCall(*profile, {2});
        if (profile == nullptr && Below(4) == 0) spec.engine = static_cast<Engine>(Below(5));
        if (Below(8) == 0) spec.name = AnyName();
        return spec;
      });
      if (generator) return profile == nullptr ? WithSteps(*generator) : *generator;
      ++failures;
    }
  }

  Window WindowOf(const Shape& shape) {
    Window window(shape.size());
    if (Below(3) == 0) return window;
    bool has_indices = false;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const int64_t size = shape[axis];
      const auto index = [&] { return static_cast<int64_t>(Below(size)); };
      const uint64_t kind = Below(6);
      const int64_t start = index();
      if (kind == 0) window[axis] = {.start = start, .count = 1};
      if (kind == 1) window[axis] = {.start = start, .count = std::min<int64_t>(size - start, 5)};
      if (kind == 2) window[axis] = {.step = Pick<int64_t>({2, 5, 33, 257, 100'003})};
      if (kind == 3) window[axis] = {.step = Pick<int64_t>({-1, -7})};
      if (kind == 4 && !std::exchange(has_indices, true)) {
        std::vector<int64_t> indices(Pick<size_t>({3, 2000}));
        std::ranges::generate(indices, index);
        window[axis] = {.indices = IndexArray({std::ssize(indices)}, indices)};
      }
    }
    return window;
  }

 private:
  uint64_t Below(uint64_t end) { return random_() % end; }

  template <class T>
  const T& Pick(std::span<const T> choices) {
    return choices[Below(choices.size())];
  }

  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  template <class MakeSpec>
  std::optional<Generator> Retry(MakeSpec make_spec) {
    for (int attempt = 0; attempt < 60; ++attempt) {
      if (auto generator = Generator::Create(make_spec()); generator.ok()) return *generator;
    }
    return std::nullopt;
  }

  // Often one step many times over, which multiplies whatever its estimate leaves out.
  Generator WithSteps(Generator generator, size_t most_repeats = kMaxSteps - 1) {
    for (size_t count = Pick<size_t>({0, 1, 1, 2, 3}); count > 0; --count) {
      const Signature& signature = Pick(StepSignatures());
      const size_t repeats = std::min(Pick<size_t>({1, 1, 8, kMaxSteps - 1}), most_repeats);
      generator =
          Retry([&] {
            Spec spec = generator.spec();
            std::vector<Step>& steps = spec.distribution->steps;
            steps.insert(steps.end(), Below(4) == 0 ? 1 : repeats, AnyCall(signature, spec.shape));
            if (Below(2) == 0) spec.dtype = AnyDType();  // A last step may change it.
            return spec;
          }).value_or(generator);
    }
    return generator;
  }

  DType AnyDType() {
    if (Below(2) == 0) return Pick<DType>({DType::kFloat32, DType::kFloat64, DType::kInt64});
    return Pick<DType>(NamedDTypes());
  }

  Shape AnyShape() {
    Shape shape(Pick<size_t>({1, 2, 2, 2, 3, 3, 12}));
    for (int64_t& size : shape) {
      size = shape.size() > 3 ? Pick<int64_t>({2, 3})
                              : Pick<int64_t>({1, 3, 16, 100, 256, 257, 1024, 5000, 1'000'000});
    }
    if (shape.size() > 1 && Below(3) == 0) shape.end()[-2] = shape.back();
    return shape;
  }

  std::string AnyName() { return std::string(Pick<size_t>({1, 200}), 'n'); }

  double AnyReal() {
    return Pick<double>({0, 1e-30, 0.001, 0.1, 0.5, 0.9, 1, 1.1, 2, 3, 10, 30, 1e6, -1, -3});
  }

  int64_t AnyInteger() {
    return Pick<int64_t>({0, 1, 1, 2, 3, 4, 8, 16, 17, 100, 256, 257, 1000, 1 << 30, -1});
  }

  ParameterTensor AnyTensor(const Shape& shape) {
    Shape own(shape.end() - std::min<ptrdiff_t>(std::ssize(shape), Pick({1, 1, 2})), shape.end());
    if (Below(3) == 0) own.push_back(Pick<int64_t>({1, 2, 300, 70'000}));
    if (CountElements(own).value_or(UINT64_MAX) > (Below(8) == 0 ? 100'000 : 5000))
      own = {Pick<int64_t>({1, 3})};
    std::vector<double> values(*CountElements(own));
    const double low = AnyReal();
    const double high = AnyReal();
    for (size_t i = 0; i < values.size(); ++i) values[i] = i % 3 == 0 ? high : low;
    return {own, std::move(values)};
  }

  // Small and mostly positive values suit most parameters. A few are bad for some.
  Spec AnyOperandSpec(const Shape& shape) {
    Spec spec{
        .dtype = Pick<DType>({DType::kFloat32, DType::kInt32, DType::kInt64, DType::kBfloat16}),
        .shape = shape};
    const Distribution few{"uniform", {{"low", Pick({0, 1, 1})}, {"high", Pick({2, 3})}}};
    spec.distribution = few;
    if (Below(8) == 0) spec.profile = Profile{"torch"};
    if (spec.profile || depth_ >= 2 || Below(3) != 0) return spec;
    ++depth_;
    const absl::StatusOr<Generator> plain = Generator::Create(spec);
    if (plain.ok()) spec = WithSteps(*plain, /*most_repeats=*/1).spec();
    --depth_;
    return spec;
  }

  Operand AnyOperand(Shape shape) {
    if (!shape.empty() && Below(3) == 0) shape[Below(shape.size())] = Pick<int64_t>({1, 1, 3, 300});
    if (!shape.empty() && Below(4) == 0) shape.erase(shape.begin());
    Window window;
    if (!shape.empty() && Below(4) == 0) {
      window = {{.count = shape[0], .step = Pick<int64_t>({-1, 2})}};
      shape[0] *= 2;
    }
    return Operand(AnyOperandSpec(shape), window, {.seed = Below(2) == 0, .stream = Below(2) == 0});
  }

  Value AnyListOrOperand(const Shape& shape) {
    if (Below(2) == 0) return AnyOperand(shape);
    return AnyTensor(shape);
  }

  // Some distributions make a shape of their own. Their error says which.
  static void FitShapeToOperands(Spec& spec) {
    const std::string error(Generator::Create(spec).status().message());
    for (const std::string_view before : {"makes shape ", "is padded to shape "}) {
      const size_t found = error.find(before);
      if (found == std::string::npos) continue;
      const size_t start = found + before.size();
      spec.shape =
          ParseShape(error.substr(start, error.find(']', start) + 1 - start)).value_or(spec.shape);
    }
  }

  Value AnyValue(Parameter::Kind kind, const Shape& shape) {
    switch (kind) {
      case Parameter::kRealOrTensor:
      case Parameter::kExactOrTensor:
        if (Below(3) != 0) return AnyValue(Parameter::kExact, shape);
        return AnyListOrOperand(shape);
      case Parameter::kTensor:
        return AnyListOrOperand(shape);
      case Parameter::kList:
        return AnyTensor({2});
      case Parameter::kNameOrTensor:
        if (Below(2) == 0) return AnyName();
        return AnyOperand({shape.begin(), shape.end() - (shape.empty() ? 0 : 1)});
      case Parameter::kReal:
        return Number(AnyReal());
      case Parameter::kExact:
        return Below(4) == 0 ? Number(AnyReal()) : Number(AnyInteger());
      case Parameter::kFlag:
        return Number(Below(2));
      case Parameter::kName:
        return AnyName();
      case Parameter::kWord:
        return Pick<std::string>(
            {"mxfp4", "mxfp8", "nvfp4", "int4", "int8", "fp8", "up", "float16", "xla"});
    }
    return Number(0);
  }

  Call AnyCall(const Signature& signature, const Shape& shape) {
    Call call{std::string(signature.name)};
    for (const Parameter& parameter : signature.parameters) {
      const uint64_t odds = parameter.style == Parameter::kNamed ? 4 : 2;
      if (parameter.default_text.empty() || Below(odds) == 0) {
        call.Set(parameter.name, AnyValue(parameter.kind, shape));
      }
      if (parameter.style == Parameter::kRepeated) call.arguments.push_back(call.arguments.back());
    }
    return call;
  }

  std::mt19937_64 random_;
  std::map<std::pair<const Signature*, const Signature*>, int> failures_;
  int depth_ = 0;  // Of the operand that is being made.
};

}  // namespace tensorwell::test
