#include "tensorwell/core/generator.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <new>
#include <variant>
#include <vector>

#include "tensorwell/core/base/float_environment.h"
#include "tensorwell/core/base/per_process.h"
#include "tensorwell/core/kernel/read_failure.h"
#include "tensorwell/core/profiles/profiles.h"
#include "tensorwell/core/read/compile.h"
#include "tensorwell/core/read/fill.h"
#include "tensorwell/core/read/layout.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/resources.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

uint64_t Saturate(absl::uint128 value) {
  return static_cast<uint64_t>(std::min<absl::uint128>(value, UINT64_MAX));
}

Counter ToCounter(absl::uint128 counter) {
  return {.stream = absl::Uint128High64(counter), .offset = absl::Uint128Low64(counter)};
}

// What a source's scalars make up. To it, a packed element is one byte.
DType Stored(DType dtype) { return dtype.is_packed() ? DType::kUint8 : dtype; }

// Allowances for small objects, with the allocator's overhead. tests/core/cost_test.cc holds
// every distribution, step and profile to them.
constexpr uint64_t kBytesPerCall = 512;  // Its source, and its place in the spec.
constexpr uint64_t kBytesPerAxis = 32;
// Its conversions, checks and views, each with a copy of the shape.
constexpr uint64_t kBytesPerInput = 3072;
constexpr uint64_t kInputBytesPerAxis = 128;

uint64_t HeldBytes(const Spec& spec);
uint64_t HeldBytes(const Window& window);

uint64_t HeldBytes(const Call& call) {
  uint64_t bytes = kBytesPerCall + call.arguments.capacity() * sizeof(Argument);
  for (const Argument& argument : call.arguments) {
    if (const auto* tensor = std::get_if<ParameterTensor>(&argument.value)) {
      bytes +=
          kBytesPerCall + tensor->values().size_bytes() + kBytesPerAxis * tensor->shape().size();
    } else if (const auto* text = std::get_if<std::string>(&argument.value)) {
      bytes += text->capacity();
    } else if (const auto* operand = std::get_if<Operand>(&argument.value)) {
      bytes += HeldBytes(operand->spec()) + 2 * HeldBytes(operand->window());
    }
  }
  for (const Step& step : call.steps) bytes += HeldBytes(step);
  return bytes;
}

// Each step and each tensor that it is given may have one.
uint64_t CountInputs(const Call& call) {
  auto count =
      static_cast<uint64_t>(std::ranges::count_if(call.arguments, [](const Argument& argument) {
        return !std::holds_alternative<Number>(argument.value);
      }));
  for (const Step& step : call.steps) count += 1 + CountInputs(step);
  return count;
}

uint64_t HeldBytes(const Spec& spec) {
  const uint64_t inputs = spec.distribution ? CountInputs(*spec.distribution) : 0;
  const uint64_t packing = spec.dtype.is_packed() ? kBytesPerCall : 0;  // It is a source too.
  return inputs * (kBytesPerInput + kInputBytesPerAxis * spec.shape.size()) + kBytesPerCall +
         packing + (spec.distribution ? HeldBytes(*spec.distribution) : 0) +
         (spec.profile ? HeldBytes(*spec.profile) : 0) + (spec.name ? spec.name->capacity() : 0) +
         kBytesPerAxis * spec.shape.size();
}

uint64_t HeldBytes(const Window& window) {
  uint64_t bytes = window.capacity() * sizeof(AxisSlice) + 2 * kBytesPerAxis * (window.size() + 1);
  for (const AxisSlice& slice : window) {
    if (slice.indices) bytes += kBytesPerCall + slice.indices->values().size_bytes();
  }
  return bytes;
}

}  // namespace

struct Generator::State {
  Spec spec;
  internal::Compiled compiled;
};

struct Reader::State {
  State(Generator owner, Window resolved, Shape result, uint64_t count,
        std::shared_ptr<const internal::StoredBytes> bytes)
      : generator(std::move(owner)),
        stored(std::move(bytes)),
        window(std::move(resolved)),
        shape(std::move(result)),
        element_count(count),
        layout(window, generator.spec().shape, Stored(generator.spec().dtype).scalar_count()) {}

  const internal::Source& source() const { return generator.state_->compiled.source; }

  // `out` is aligned to a scalar.
  bool Fill(uint64_t first, std::span<std::byte> out, const Cancellation* cancellation) {
    const DType dtype = Stored(generator.spec().dtype);
    const size_t scalar_bytes = dtype.scalar().size();
    const internal::FillOrder order{.layout = layout,
                                    .scalar_bytes = scalar_bytes,
                                    .first = first * dtype.scalar_count(),
                                    .count = out.size() / scalar_bytes,
                                    .out = out.data(),
                                    .cancellation = cancellation};
    if (stored) return internal::FillFromStored(*stored, order, dtype.size());
    if (source().tiles) return internal::FillFromTiles(*source().tiles, order);
    auto& [mutex, cursor] = place.Get();
    const std::lock_guard lock(mutex);
    if (!cursor) cursor = source().sequence->NewCursor();
    return internal::FillFromSequence(*cursor, order);
  }

  bool FillUnaligned(uint64_t first, std::span<std::byte> out, const Cancellation* cancellation) {
    constexpr size_t kPieceBytes = size_t{1} << 16;
    const size_t size = generator.spec().dtype.size();
    std::vector<std::byte> buffer(std::min(out.size(), kPieceBytes));
    for (size_t done = 0; done < out.size(); done += buffer.size()) {
      const auto piece = std::span(buffer).first(std::min(buffer.size(), out.size() - done));
      if (!Fill(first + done / size, piece, cancellation)) return false;
      std::memcpy(out.data() + done, piece.data(), piece.size());
    }
    return true;
  }

  const Generator generator;
  const std::shared_ptr<const internal::StoredBytes> stored;  // If set, the source is not used.
  const Window window;
  const Shape shape;
  const uint64_t element_count;
  const internal::Layout layout;

  struct Place {
    std::mutex mutex;
    std::unique_ptr<internal::SequenceSource::Cursor> cursor;
  };
  internal::PerProcess<Place> place;
};

Generator::Generator(std::shared_ptr<const State> state) : state_(std::move(state)) {}

absl::StatusOr<Generator> Generator::Create(Spec spec) {
  auto state = std::make_shared<State>();
  state->spec = std::move(spec);
  TW_ASSIGN_OR_RETURN(state->compiled, internal::Compile(state->spec));
  return Generator(std::move(state));
}

const Spec& Generator::spec() const { return state_->spec; }
std::string Generator::recipe() const { return FormatRecipe(spec()); }
uint64_t Generator::element_count() const { return state_->compiled.element_count; }

Counter Generator::next_counter() const { return ToCounter(state_->compiled.source.next_counter); }

Counter Generator::least_next_counter() const {
  const internal::Source& source = state_->compiled.source;
  return ToCounter(source.least_next_counter.value_or(source.next_counter));
}

absl::StatusOr<Position> Generator::FindNextPosition(const Cancellation* cancellation) const {
  const std::optional<Profile>& profile = spec().profile;
  if (profile) TW_RETURN_IF_ERROR(internal::CheckHasSuccessiveDraws(*profile));
  const auto& find_end = state_->compiled.source.find_end;
  if (!profile || !find_end) return Position{next_counter(), profile};
  const internal::DefaultFloatEnvironment environment;
  const std::optional<internal::Place> end = find_end(cancellation);
  if (!end) return absl::CancelledError("generation was cancelled");
  return Position{ToCounter(end->counter), internal::WithLeftovers(*profile, *end)};
}

absl::StatusOr<Reader> Generator::Open(const Window& window) const {
  return OpenStored(nullptr, window);
}

absl::StatusOr<Reader> Generator::OpenStored(std::shared_ptr<const internal::StoredBytes> stored,
                                             const Window& window) const {
  TW_ASSIGN_OR_RETURN(Window resolved, ResolveWindow(window, spec().shape));
  Shape shape = WindowShape(resolved);
  TW_ASSIGN_OR_RETURN(const uint64_t count, CountElements(shape));
  if (absl::uint128(count) * spec().dtype.size() > INT64_MAX) {
    return Invalid("a window of shape %s takes 2^63 bytes or more as %s; take a smaller one",
                   FormatShape(shape), spec().dtype.name());
  }
  return Reader(std::make_unique<Reader::State>(*this, std::move(resolved), std::move(shape), count,
                                                std::move(stored)));
}

Reader::Reader(std::unique_ptr<State> state) : state_(std::move(state)) {}
Reader::Reader(Reader&&) noexcept = default;
Reader& Reader::operator=(Reader&&) noexcept = default;
Reader::~Reader() = default;

const Generator& Reader::generator() const { return state_->generator; }
const Window& Reader::window() const { return state_->window; }
DType Reader::dtype() const { return generator().spec().dtype; }
const Shape& Reader::shape() const { return state_->shape; }
uint64_t Reader::element_count() const { return state_->element_count; }
uint64_t Reader::byte_size() const { return element_count() * dtype().size(); }
bool Reader::stored() const { return state_->stored != nullptr; }

bool Reader::sequential() const {
  return state_->stored ? state_->stored->access().is_sequential
                        : state_->source().sequence != nullptr;
}

absl::StatusOr<Range> Reader::Resolve(const Range& range) const {
  if (range.first > element_count()) {
    return Invalid("range: first is %d, but the window has %d elements; start earlier", range.first,
                   element_count());
  }
  const uint64_t rest = element_count() - range.first;
  const uint64_t count = range.count.value_or(rest);
  if (count > rest) {
    return Invalid("range: count is %d, but the window has %d elements from %d on; take fewer",
                   count, rest, range.first);
  }
  return Range{range.first, count};
}

Cost Reader::cost(const Range& range) const {
  const uint64_t first = std::min(range.first, element_count());
  const uint64_t count = std::min(range.count.value_or(UINT64_MAX), element_count() - first);
  const size_t scalars = Stored(dtype()).scalar_count();
  const internal::Source& source = state_->source();
  const internal::DefaultFloatEnvironment environment;
  if (state_->stored) {
    return CostOf(*state_->stored, state_->layout, count * scalars, dtype().scalar().size());
  }
  absl::uint128 work = 0;
  if (count > 0) {
    work = source.tiles
               ? WorkOf(*source.tiles, state_->layout, count * scalars)
               : WorkOf(*source.sequence, state_->layout, first * scalars, count * scalars);
  }
  const uint64_t generator_bytes =
      sizeof(Generator::State) + HeldBytes(generator().spec()) +
      (source.tiles ? source.tiles->memory_bytes() : source.sequence->memory_bytes());
  const uint64_t cursor_bytes =
      source.tiles ? 0
                   : kBytesPerCall + source.sequence->cursor_bytes() +
                         SequenceScratchBytes(state_->layout, element_count() * scalars);
  return {.work = Saturate(work),
          .memory_bytes = generator_bytes + sizeof(State) + HeldBytes(window()) + cursor_bytes,
          .generator_bytes = generator_bytes,
          .cursor_bytes = cursor_bytes};
}

absl::StatusOr<Range> internal::RangeToFill(const Reader& reader, uint64_t first, size_t bytes) {
  const DType type = reader.dtype();
  if (bytes % type.size() != 0) {
    return Invalid("the buffer has %d bytes, but a %s takes %d; make room for whole elements",
                   bytes, type.name(), type.size());
  }
  return reader.Resolve({first, bytes / type.size()});
}

absl::Status Reader::Fill(uint64_t first, std::span<std::byte> out,
                          const Cancellation* cancellation) const {
  TW_RETURN_IF_ERROR(internal::RangeToFill(*this, first, out.size()).status());
  if (sequential() && !stored()) {
    TW_RETURN_IF_ERROR(CheckFitsInMemory(state_->source().sequence->cursor_bytes()));
  }
  const internal::DefaultFloatEnvironment environment;
  const bool aligned = reinterpret_cast<uintptr_t>(out.data()) % dtype().scalar().size() == 0;
  try {
    if (!IsCancelled(cancellation) && (aligned ? state_->Fill(first, out, cancellation)
                                               : state_->FillUnaligned(first, out, cancellation))) {
      return absl::OkStatus();
    }
  } catch (const internal::ReadFailure& failure) {
    // A source that is cancelled may write anything, which another may then find fault with.
    if (!IsCancelled(cancellation)) return failure.status();
  } catch (const std::bad_alloc&) {
    return OutOfMemory("out of memory for a row, a table or a permutation that must be made whole");
  }
  return absl::CancelledError("generation was cancelled");
}

}  // namespace tensorwell
