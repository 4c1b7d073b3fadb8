// Uses what the docs of 0.2.0 added to tensorwell::core. It writes files in the current folder.

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <vector>

#include "../../../0.1.0/cpp/expect.h"
#include "tensorwell/core/call.h"
#include "tensorwell/core/cancellation.h"
#include "tensorwell/core/cancellation_scope.h"
#include "tensorwell/core/datasets/dataset.h"
#include "tensorwell/core/datasets/save.h"
#include "tensorwell/core/derived.h"
#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/reader.h"
#include "tensorwell/core/files/store.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/testing/helpers.h"
#include "tensorwell/core/window.h"

namespace released {

void UseElements();  // In elements.cc.

namespace {

namespace tw = tensorwell;

tw::Generator Compile(std::string_view recipe) {
  return Must(tw::Generator::Create(Must(tw::ParseRecipe(recipe))));
}

bool SameBytes(const tw::Spec& spec, std::string_view recipe) {
  return std::ranges::equal(Must(tw::Generate(spec)).bytes(), Must(tw::Generate(recipe)).bytes());
}

void UseSpecs() {
  const tw::Distribution triangle{.name = "normal", .steps = {{"tril", {{"k", -1}}}}};
  Expect(SameBytes({.shape = {3, 3}, .distribution = triangle}, "f32[3,3] normal | tril(k=-1)"));
  Expect(Must(tw::ParseRecipeFields("f32[2] name=a, seed=1")).warnings.size() == 1);

  const tw::Window rows = {{.indices = tw::IndexArray({3, 0})}};
  Expect(Must(tw::ToInt64s(Must(tw::Generate("int8[4,2] iota(axis=0)", rows)))) ==
         std::vector<int64_t>{3, 3, 0, 0});
}

void UseDerivedSpecs() {
  const auto parts = Must(tw::Quantize(Compile("float32[2,32] normal"), "mxfp4"));
  Expect(SameBytes(parts.data, "float4_e2m1fn[2,32] normal | quantize(mxfp4)"));
  Expect(SameBytes(parts.packed.value(), "float4_e2m1fn_x2[2,16] normal | quantize(mxfp4)"));
  Expect(SameBytes(parts.scales, "float8_e8m0fnu[2,1] normal | scales(mxfp4)"));
  Expect(SameBytes(parts.values, "float32[2,32] normal | dequantize(mxfp4)"));
  Expect(SameBytes(Must(tw::PadLengths(Compile("bool[8,512] constant(1) | pad(lengths=text)"))),
                   "int64[8] lengths(text,512)"));
}

void UseCancellationScopes() {
  const tw::ParameterTensor weights(std::vector<double>(1 << 20, 1));
  tw::Cancellation cancellation;
  cancellation.Cancel();
  const tw::CancellationScope scope(&cancellation);
  const tw::Spec spec{.dtype = tw::DType::kInt64,
                      .distribution = tw::Distribution{"categorical", {{"weights", weights}}}};
  Expect(absl::IsCancelled(tw::Generator::Create(spec).status()));
}

void UseProfileCursors() {
  tw::Cursor script = tw::Cursor::WithProfile(0, "torch");
  script.Draw("float32[10] normal");
  tw::Cursor copy = tw::Cursor::WithProfile(script.seed(), script.profile(), script.counter());
  copy.Draw("float32[10] normal");
  Expect(copy.last_recipe() ==
         "float32[10] normal(0,1) seed=0 offset=20 engine=mt19937 profile=torch version=1");
}

// A store of the user's own, with only the five operations that the docs ask for.
class CountingStore : public tw::Store {
 public:
  const std::filesystem::path& location() const override { return inner_->location(); }
  absl::StatusOr<uint64_t> Stat(const std::string& name) override { return inner_->Stat(name); }
  absl::StatusOr<std::shared_ptr<const tw::ReadableFile>> Open(const std::string& name) override {
    return inner_->Open(name);
  }
  absl::Status Put(const std::string& name, uint64_t size, const tw::ChunkSource& source) override {
    ++put_count;
    return inner_->Put(name, size, source);
  }
  absl::Status PutIfAbsent(const std::string& name, std::string_view bytes) override {
    return inner_->PutIfAbsent(name, bytes);
  }
  absl::Status List(const std::string& prefix, const Visitor& visitor) override {
    return inner_->List(prefix, visitor);
  }

  std::atomic<int> put_count = 0;

 private:
  std::shared_ptr<tw::Store> inner_ = tw::LocalStore("own", /*in_place=*/false);
};

void UsePlans() {
  const tw::Spec weights = Must(tw::ParseRecipe(kRecipe));
  const auto plan = Must(tw::Plan::Create(
      {{"ids", "int64[8] uniform(0,32000)"}, {"w", weights}, {"g", Compile("int8[3]")}},
      {.seed = 42}));
  const auto& [name, generator] = plan.generators()[0];
  Expect(name == "ids" && SameBytes(generator.spec(), "i64[8] uniform(0,32000) seed=42 name=ids"));

  Must(tw::SavePlan(plan, "inputs.safetensors"));
  std::vector<std::byte> bytes(96);
  Must(Must(tw::TensorFile::Open("inputs.safetensors", "w")).Read(0, bytes));
  Expect(Sha256Hex(bytes) == kDigest);

  std::filesystem::create_directory("own");
  const auto store = std::make_shared<CountingStore>();
  Must(Must(tw::Dataset::CreateIn(plan, store)).Write());
  Expect(store->put_count == 3 && Must(Must(tw::Dataset::Open("own")).Verify()).bad_count == 0);
  Must(Must(tw::Dataset::CreateIn(plan, tw::LocalStore("mount", /*in_place=*/true))).Write());
}

void UseTolerances() {
  const tw::Reader one = Must(Compile("f32[2] constant(1)").Open());
  const tw::Reader near = Must(Compile("f32[2] constant(1.01)").Open());
  const auto source_of = [](const tw::Reader& reader) {
    return [&](const tw::ChunkVisitor& visitor) { return tw::VisitChunks(reader, {}, visitor); };
  };
  const tw::TensorInfo info{.shape = {2}};
  Must(tw::WriteTensorFile("one.npy", tw::FileFormat::kNpy, info, source_of(one)));
  const auto compare = [&](const tw::Tolerance& tolerance) {
    return Must(
        tw::CompareFileWithin(tolerance, "one.npy", tw::FileFormat::kNpy, info, source_of(near)));
  };
  Expect(!compare({.relative = 0.1}).difference && compare({.absolute = 1e-6}).difference);
}

}  // namespace
}  // namespace released

int main() {
  released::UseElements();
  released::UseSpecs();
  released::UseDerivedSpecs();
  released::UseCancellationScopes();
  released::UseProfileCursors();
  released::UsePlans();
  released::UseTolerances();
}
