#include "tensorwell/client/c/tensorwell.h"

#include <algorithm>
#include <exception>
#include <new>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "tensorwell/core/base/text.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/generator.h"
#include "tensorwell/core/plans/plan.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/status.h"
#include "tensorwell/core/version.h"

struct tw_tensor {
  tensorwell::Reader reader;
  std::string dtype;
  std::string recipe;
};

struct tw_error {
  std::string message;
};

namespace tensorwell {
namespace {

// The one error that takes no memory to return. Its message is short enough to be stored inline.
tw_error* OutOfMemoryError() {
  static tw_error error{"out of memory"};
  return &error;
}

tw_error* NewError(std::string_view message) {
  try {
    return new tw_error{std::string(message)};
  } catch (const std::bad_alloc&) {
    return OutOfMemoryError();
  }
}

// All that the core throws is a std::exception. Catching more would stop the unwinding of a thread
// that pthread_cancel has ended, which aborts.
template <class Work>
tw_error* Run(const Work& work) {
  // Under dlopen, a thread's first exception allocates its state, and glibc aborts if that fails.
  // Asking for the state now keeps that from happening just when memory has run out.
  [[maybe_unused]] const volatile int in_flight = std::uncaught_exceptions();
  try {
    const absl::Status status = work();
    return status.ok() ? nullptr : NewError({status.message().data(), status.message().size()});
  } catch (const std::bad_alloc&) {
    return OutOfMemoryError();
  } catch (const std::exception& exception) {
    return NewError(exception.what());
  }
}

absl::Status CheckNotNull(const void* pointer, std::string_view name) {
  return pointer == nullptr ? Invalid("%s is NULL", name) : absl::OkStatus();
}

absl::StatusOr<Generator> FindInPlan(const Plan& plan, std::string_view name) {
  constexpr size_t kMaxListed = 8;
  const std::span<const NamedGenerator> all = plan.generators();
  const auto found = std::ranges::find(all, name, &NamedGenerator::name);
  if (found != all.end()) return found->generator;
  const auto quoted = [](const NamedGenerator& tensor) { return Quote(tensor.name); };
  return Invalid("the plan has no tensor called %s; it has %s%s", Quote(name),
                 internal::JoinNames(all.first(std::min(all.size(), kMaxListed)), quoted),
                 all.size() > kMaxListed ? " and more" : "");
}

template <class MakeGenerator>
tw_error* Open(const MakeGenerator& make_generator, const char* slice, tw_tensor** out) {
  return Run([&]() -> absl::Status {
    TW_RETURN_IF_ERROR(CheckNotNull(static_cast<const void*>(out), "out"));
    *out = nullptr;
    TW_ASSIGN_OR_RETURN(const Generator generator, make_generator());
    const Spec& spec = generator.spec();
    TW_ASSIGN_OR_RETURN(const Window window, ParseSlice(slice == nullptr ? "" : slice, spec.shape));
    TW_ASSIGN_OR_RETURN(Reader reader, generator.Open(window));
    *out = new tw_tensor{std::move(reader), spec.dtype.name(), generator.recipe()};
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace tensorwell

namespace tw = tensorwell;

tw_error* tw_open(const char* recipe, const char* slice, tw_tensor** out) {
  const auto compile = [&]() -> absl::StatusOr<tw::Generator> {
    TW_RETURN_IF_ERROR(tw::CheckNotNull(recipe, "recipe"));
    TW_ASSIGN_OR_RETURN(tw::Spec spec, tw::ParseRecipe(recipe, tw::LoadParameterTensor));
    return tw::Generator::Create(std::move(spec));
  };
  return tw::Open(compile, slice, out);
}

tw_error* tw_open_in_plan(const char* plan_text, const char* name, const char* slice,
                          tw_tensor** out) {
  const auto find = [&]() -> absl::StatusOr<tw::Generator> {
    TW_RETURN_IF_ERROR(tw::CheckNotNull(plan_text, "plan_text"));
    TW_RETURN_IF_ERROR(tw::CheckNotNull(name, "name"));
    const absl::StatusOr<tw::Plan> plan = tw::Plan::Parse(plan_text, tw::LoadParameterTensor);
    if (!plan.ok()) return tw::Annotate(plan.status(), "the plan");
    return tw::FindInPlan(*plan, name);
  };
  return tw::Open(find, slice, out);
}

tw_error* tw_read(const tw_tensor* t, uint64_t first_element, void* out, size_t byte_count) {
  return tw::Run([&]() -> absl::Status {
    TW_RETURN_IF_ERROR(tw::CheckNotNull(t, "the tensor"));
    if (byte_count > 0) TW_RETURN_IF_ERROR(tw::CheckNotNull(out, "out"));
    return t->reader.Fill(first_element, {static_cast<std::byte*>(out), byte_count});
  });
}

int tw_rank(const tw_tensor* t) {
  return t == nullptr ? -1 : static_cast<int>(t->reader.shape().size());
}

const int64_t* tw_shape(const tw_tensor* t) {
  // Rust's slices and memcpy take no null pointer, even for a length of 0.
  static constexpr int64_t kNoAxes = 0;
  if (t == nullptr) return nullptr;
  return t->reader.shape().empty() ? &kNoAxes : t->reader.shape().data();
}

uint64_t tw_byte_size(const tw_tensor* t) { return t == nullptr ? 0 : t->reader.byte_size(); }

const char* tw_dtype(const tw_tensor* t) { return t == nullptr ? nullptr : t->dtype.c_str(); }

const char* tw_recipe(const tw_tensor* t) { return t == nullptr ? nullptr : t->recipe.c_str(); }

void tw_close(tw_tensor* t) { delete t; }

const char* tw_error_message(const tw_error* e) { return e == nullptr ? "" : e->message.c_str(); }

void tw_error_free(tw_error* e) {
  if (e != tw::OutOfMemoryError()) delete e;
}

const char* tw_version() {
  return tw::LibraryVersion().data();  // NOLINT(bugprone-suspicious-stringview-data-usage)
}
