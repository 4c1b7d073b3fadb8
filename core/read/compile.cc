#include "tensorwell/core/read/compile.h"

#include <utility>
#include <variant>
#include <vector>

#include "tensorwell/core/base/cancellation_poll.h"
#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/text.h"
#include "tensorwell/core/distributions/distributions.h"
#include "tensorwell/core/engines/sequential_bits.h"
#include "tensorwell/core/kernel/target_variable.h"
#include "tensorwell/core/profiles/profiles.h"
#include "tensorwell/core/read/layout.h"
#include "tensorwell/core/recipes/check.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/core/spec/operand.h"
#include "tensorwell/core/spec/seed.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/steps/pipeline.h"

namespace tensorwell::internal {
namespace {

absl::Status CheckVersion(uint32_t version) {
  if (version == 0) return Invalid("version is 0; stream versions start at 1");
  if (version <= kLatestStreamVersion) return absl::OkStatus();
  return absl::UnimplementedError(
      FormatText("version is %d, but this release has stream versions up to %d; upgrade tensorwell",
                 version, kLatestStreamVersion));
}

absl::Status CheckDType(DType dtype) {
  if (dtype.is_string() && (dtype.size() == 0 || dtype.size() > DType::kMaxStringBytes)) {
    return Invalid("dtype is %s; use S1 to S%d", dtype.name(), DType::kMaxStringBytes);
  }
  return absl::OkStatus();
}

absl::Status ResolveName(Spec& spec) {
  if (!spec.name) return absl::OkStatus();
  if (spec.name->size() > kMaxNameBytes || !IsUtf8(*spec.name)) {
    return Invalid("name is %s; use UTF-8 text of at most %d bytes", Quote(*spec.name),
                   kMaxNameBytes);
  }
  const uint64_t stream = StreamForName(*spec.name);
  if (spec.stream != 0 && spec.stream != stream) {
    return Invalid("name %s and stream %d each pick the stream; give only one", Quote(*spec.name),
                   spec.stream);
  }
  spec.stream = stream;
  return absl::OkStatus();
}

bool HasSteps(const Spec& spec) { return spec.distribution && !spec.distribution->steps.empty(); }

// Spells out the operand's defaults in place.
absl::StatusOr<Input> CompileOperand(Spec own, Operand& operand) {
  if (own.dtype.is_packed()) {
    return Invalid(
        "it is %s, which is packed; use the same recipe in %s, with a last axis twice as long",
        own.dtype.name(), own.dtype.scalar().name());
  }
  if (operand.inherits() == Inheritance{true, true} && !own.profile && !HasStreams(own)) {
    return Invalid(
        "engine %s has no streams, so its values would be those of every such operand; give it a "
        "seed of its own",
        EngineName(*own.engine));
  }
  constexpr size_t kStepsPerOperand = 1024;
  TW_RETURN_IF_ERROR(CancellationPoll().Step(kStepsPerOperand));
  TW_ASSIGN_OR_RETURN(Compiled compiled, Compile(own));
  TW_ASSIGN_OR_RETURN(Window window, ResolveWindow(operand.window(), own.shape));
  const Shape shape = WindowShape(window);
  TW_RETURN_IF_ERROR(CountElements(shape, own.dtype.scalar_count()).status());
  const size_t bytes = own.dtype.scalar().size();
  Input input{compiled.source.tiles
                  ? Regrouped(std::move(compiled.source.tiles), bytes)
                  : TilesOf(std::move(compiled.source.sequence),
                            compiled.element_count * own.dtype.scalar_count(), bytes),
              own.dtype, own.shape};
  input.source = WithEnoughStack(std::move(input.source), operand.written_size().chain);
  // An operand's text leaves out the default.
  if (!own.profile && own.engine == Engine::kPhilox4x32) own.engine.reset();
  if (window == ResolveWindow({}, own.shape).value_or(Window())) window.clear();
  operand = Operand(std::move(own), window, operand.inherits());
  if (window.empty()) return input;

  const auto kept = std::make_shared<Window>(std::move(window));
  const Layout layout(*kept, input.shape, input.parts());
  std::vector<IndexMap::Axis> axes = {{layout.run_length(), 1}};
  for (const Layout::Axis& axis : layout.axes())
    axes.push_back({axis.count, static_cast<uint64_t>(axis.stride), axis.picks});
  return Viewed(input, IndexMap(axes, layout.origin()), shape, kept);
}

absl::StatusOr<OperandInputs> CompileOperands(Spec& spec) {
  OperandInputs inputs;
  for (size_t index = 0; spec.distribution && index <= spec.distribution->steps.size(); ++index) {
    Call& call = index == 0 ? *spec.distribution : spec.distribution->steps[index - 1];
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      auto* operand = std::get_if<Operand>(&call.arguments[i].value);
      if (operand == nullptr) continue;
      absl::StatusOr<Input> input = CompileOperand(Standalone(spec, index, i), *operand);
      if (!input.ok()) return Annotate(input.status(), call.name + ": " + call.arguments[i].name);
      inputs.emplace(&operand->spec(), *std::move(input));
    }
  }
  // Their defaults may have added lists.
  if (!inputs.empty()) TW_RETURN_IF_ERROR(CheckWrittenSize(*spec.distribution));
  return inputs;
}

absl::StatusOr<Source> CompileNative(Spec& spec, uint64_t scalar_count) {
  const Engine engine = spec.engine.emplace(spec.engine.value_or(Engine::kPhilox4x32));
  if (engine == Engine::kPhilox4x64 || engine == Engine::kPcg64) {
    return Invalid("engine %s serves only the %s profile; add that, or use philox4x32",
                   EngineName(engine), engine == Engine::kPcg64 ? "numpy-default" : "numpy");
  }
  if (!HasStreams(spec) && (spec.stream != 0 || spec.name)) {
    return Invalid(
        "%s is %s, but engine %s has no streams; leave it out, or use philox4x32 or ars7",
        spec.name ? "name" : "stream", spec.name ? Quote(*spec.name) : std::to_string(spec.stream),
        EngineName(engine));
  }
  if (HasStreams(spec) || engine == Engine::kThreefry2x32) {
    TW_ASSIGN_OR_RETURN(const OperandInputs operands, CompileOperands(spec));
    return CompilePipeline(spec, operands);
  }
  if (!spec.distribution)
    spec.distribution =
        DefaultDistribution(spec.dtype.is_packed() ? spec.dtype.scalar() : spec.dtype);
  if (spec.distribution->name != "bits" || HasSteps(spec) || !spec.dtype.is_integer() ||
      spec.dtype.row().bits < 8) {
    return Invalid(
        "engine %s makes only bits in an integer dtype of whole bytes, not %s in %s; ask for that, "
        "or use philox4x32, ars7 or threefry2x32",
        EngineName(engine), HasSteps(spec) ? "steps" : spec.distribution->name, spec.dtype.name());
  }
  return CompileSequentialBits(spec, scalar_count);
}

absl::StatusOr<Source> CompileWithProfile(Spec& spec, Profile& profile, uint64_t scalar_count) {
  TW_ASSIGN_OR_RETURN(const Signature* options, CheckCall(ProfileSignatures(), "profile", profile));
  if (HasSteps(spec)) {
    return Invalid(
        "profile %s makes another framework's values, and takes no steps; leave out one or the "
        "other",
        profile.name);
  }
  if (HasOperands(spec)) {
    return Invalid(
        "profile %s makes another framework's values, and takes no operands; give the values as a "
        "list or a file",
        profile.name);
  }
  TW_ASSIGN_OR_RETURN(Source source, CompileProfile(spec, scalar_count));
  SortArguments(options->parameters, profile);
  if (spec.distribution) {
    TW_ASSIGN_OR_RETURN(const Signature* signature,
                        CheckCall(DistributionSignatures(), "distribution", *spec.distribution));
    SortArguments(signature->parameters, *spec.distribution);
  }
  return source;
}

}  // namespace

absl::StatusOr<Compiled> Compile(Spec& spec) {
  const DefaultFloatEnvironment environment;
  TW_RETURN_IF_ERROR(ApplyVectorTargetVariable());
  TW_RETURN_IF_ERROR(CheckVersion(spec.version));
  TW_RETURN_IF_ERROR(CheckDType(spec.dtype));
  TW_ASSIGN_OR_RETURN(const uint64_t count, CountElements(spec.shape, spec.dtype.scalar_count()));
  TW_RETURN_IF_ERROR(ResolveName(spec));
  TW_RETURN_IF_ERROR(CheckSeedSign(spec));
  spec.negative_seed = false;
  if (spec.distribution) TW_RETURN_IF_ERROR(CheckDistribution(*spec.distribution));
  const uint64_t scalar_count = count * spec.dtype.scalar_count();
  TW_ASSIGN_OR_RETURN(Source source, spec.profile
                                         ? CompileWithProfile(spec, *spec.profile, scalar_count)
                                         : CompileNative(spec, scalar_count));
  return Compiled{std::move(source), count};
}

}  // namespace tensorwell::internal
