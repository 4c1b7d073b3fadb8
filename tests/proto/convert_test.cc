#include "tensorwell/proto/convert.h"
#include "absl/strings/str_format.h"

#include <google/protobuf/text_format.h>
#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/spec/arguments.h"
#include "tensorwell/proto/calls.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::FieldDescriptor;
using test::Fails;
using test::Must;

// "repeated double weights", as the .proto file would say it.
std::set<std::string> Declarations(const Descriptor& type) {
  std::set<std::string> declarations;
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    EXPECT_TRUE(field.is_repeated() || field.has_presence()) << field.full_name();
    const std::string type_name = field.message_type() != nullptr
                                      ? std::string(field.message_type()->name())
                                      : std::string(field.type_name());
    declarations.insert((field.is_repeated() ? "repeated " : "") + type_name + " " +
                        std::string(field.name()));
  }
  return declarations;
}

// The ways in which a parameter may be declared.
std::vector<std::set<std::string>> Forms(const Parameter& parameter) {
  const std::string name(parameter.name);
  const std::string tensor = "ParameterTensor " + name + "_tensor";
  switch (parameter.kind) {
    case Parameter::kReal:
      return {{"double " + name}, {"Value " + name}};
    case Parameter::kExact:
      return {{"Value " + name}, {"uint64 " + name}, {"uint32 " + name}, {"int64 " + name}};
    case Parameter::kRealOrTensor:
      return {{"double " + name, tensor}};
    case Parameter::kTensor:
    case Parameter::kList:
      return {{"repeated double " + name, tensor},
              {"repeated uint32 " + name},
              {"repeated uint64 " + name}};
    case Parameter::kFlag:
      return {{"bool " + name}};
    case Parameter::kWord:
    case Parameter::kName:
    case Parameter::kNameOrTensor:
      return {{"string " + name}};
    case Parameter::kExactOrTensor:
      return {{"Value " + name, tensor}};
  }
  return {};
}

// A newer operation or parameter has no field, but each field must still stand for a parameter.
void ExpectAgreement(const Descriptor& choice, std::span<const Signature> signatures) {
  for (int i = 0; i < choice.oneof_decl(0)->field_count(); ++i) {
    const FieldDescriptor& field = *choice.oneof_decl(0)->field(i);
    SCOPED_TRACE(field.full_name());
    const Signature& signature = *Must(internal::FindSignature(signatures, "", field.name()));
    std::set<std::string> unexplained = Declarations(*field.message_type());
    for (const Parameter& parameter : signature.parameters) {
      for (const std::set<std::string>& form : Forms(parameter)) {
        if (!std::ranges::includes(unexplained, form)) continue;
        for (const std::string& declaration : form) unexplained.erase(declaration);
      }
    }
    EXPECT_EQ(unexplained, std::set<std::string>());
  }
}

absl::StatusOr<Spec> ReadText(const std::string& text) {
  v1::Spec message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
  return FromProto(message);
}

TEST(ConvertTest, TypedMessagesAgreeWithSignatures) {
  ExpectAgreement(*v1::Distribution::descriptor(), DistributionSignatures());
  ExpectAgreement(*v1::Step::descriptor(), StepSignatures());
  ExpectAgreement(*v1::Profile::descriptor(), ProfileSignatures());
}

TEST(ConvertTest, EnumsAgreeByName) {
  for (const DType dtype : NamedDTypes()) {
    const v1::Spec message = Must(ToProto(Spec{.dtype = dtype}));
    EXPECT_EQ(v1::DType_Name(message.dtype()), "DTYPE_" + absl::AsciiStrToUpper(dtype.name()));
    EXPECT_EQ(Must(FromProto(message)).dtype, dtype);
  }
  EXPECT_EQ(Must(ToProto(Spec{.dtype = DType::String(5)})).dtype(), v1::DTYPE_STRING);
  for (int number = 1; number <= v1::Engine_MAX; ++number) {
    v1::Spec message;
    message.set_engine(static_cast<v1::Engine>(number));
    std::string name(EngineName(*Must(FromProto(message)).engine));
    if (const size_t plus = name.find('+'); plus != std::string::npos)
      name.replace(plus, 1, "plus");
    EXPECT_EQ(v1::Engine_Name(message.engine()), "ENGINE_" + absl::AsciiStrToUpper(name));
  }
}

TEST(ConvertTest, SpecsSurviveTheWire) {
  for (const char* recipe : {
           "float32[]",
           "S7[3] name=\"\" offset=18446744073709551615",
           "uint64[2] uniform(9007199254740993,18446744073709551616) seed=9007199254740993",
           "int64[2] uniform(-9223372036854775808,-9007199254740993) stream=7",
           "float64[2] constant(-0.0) engine=threefry2x32",
           "float32[2] normal stream=3 engine=ars7",
           "float64[2] uniform(-1e308,1e308)",
           "float32[2,3] normal([[1],[2]],[0.5,1,2]) name=\"\\u00e9 \\n\"",
           "float32[2] truncated_normal(0,1,5.5,inf)",
           "int32[2] exponential(percentile=0.9,value=4,max=100)",
           "float32[2] log_uniform(1e-3,1)",
           "float32[2] gamma([1,2],3)",
           "float32[2] beta(2,[3,4])",
           "int32[2] poisson(4)",
           "bool[2] bernoulli([0,1])",
           "int8[2] categorical([1,0,3])",
           "int32[9] permutation(inverse=true)",
           "uint32[2] bits engine=mt19937",
           "float32[2] constant(nan)",
           "float32[2] constant([-inf,-0.0])",
           "int8[2] uniform([0,1],5)",
           "int8[2] categorical(logits=[[0,-inf],[1,2]])",
           "int8[2,3] permutation(axis=0)",
           "float16[2] choice([nan,-0.0],[1,2])",
           "int64[2] iota(9007199254740993,-1)",
           "int64[2] lengths(\"a b\",7,0)",
           "int4_x2[2,1] | signed | round(2) | symmetric",
           "float32[4,4] lognormal | sprinkle(nan=0.1,min=0.2) | tril(k=-1,fill=-inf) | triu",
           "int32[4,4] zipf(1.1,9) | sparse(2,4) | pad(lengths=q,min=0,fill=-1)",
           "float32[2,4] dirichlet(0.5) | dequantize(nvfp4,tensor_scale=0.1)",
           "int4[2,4] binomial(5,0.5) | quantize(int4,group=2,scale_dtype=bf16)",
           "e8m0[2,2] normal | scales(mxfp8,rounding=up,shape=[2,40])",
           "float32[2] uniform profile=tensorflow-stateful(seed2=18446744073709551615)",
           "float32[2] normal profile=jax(key_path=[3,4294967295])",
           "float32[2] normal profile=jax",
           "uint32[2] bits profile=stablehlo(layout=xla,state_words=2)",
           "float64[2] uniform profile=numpy-legacy",
           "float64[2] normal profile=numpy-legacy(spare=-0)",
           "float64[2] normal engine=pcg64 profile=numpy-default(spare=4294967295)",
           "float32[2] normal profile=numpy(seed2=1,skip=3,spare=0)",
           "float32[2] normal offset=4 profile=torch(spare=0.1)",
           "float32[2] normal profile=torch-cuda(sms=108,threads_per_sm=1536)",
           "float32[2] normal profile=jax(key_path=[1],splits=[2],partitionable=false,x64=false)",
       }) {
    SCOPED_TRACE(recipe);
    const Generator original = Must(Generator::Create(Must(ParseRecipe(recipe))));
    for (const Spec& spec : {Must(ParseRecipe(recipe)), original.spec()}) {
      for (const CallForm form : {CallForm::kByName, CallForm::kTyped}) {
        v1::Spec received;
        ASSERT_TRUE(received.ParseFromString(Must(ToProto(spec, {}, form)).SerializeAsString()));
        EXPECT_FALSE(form == CallForm::kTyped
                         ? internal::HasCalls(received)
                         : received.has_distribution() || received.has_profile());
        EXPECT_EQ(Must(Generator::Create(Must(FromProto(received)))).recipe(), original.recipe());
      }
    }
  }
}

TEST(ConvertTest, WhatTypedMessagesCannotHoldGoesByName) {
  for (const char* profile : {"jax(key_path=[1.5])", "jax(key_path=[4294967296])",
                              "jax(key_path=[[1],[2]])", "numpy(seed2=18446744073709551616)"}) {
    const Spec spec{.distribution = Distribution{"normal"}, .profile = Must(ParseProfile(profile))};
    const v1::Spec message = Must(ToProto(spec, {}, CallForm::kTyped));
    EXPECT_FALSE(message.has_distribution() || message.has_profile()) << profile;
    EXPECT_EQ(Must(FromProto(message)), spec) << profile;
  }
}

TEST(ConvertTest, OperandsAndNewerParametersGoByName) {
  std::string deepest = "f32[2]";
  for (uint64_t i = 1; i < kMaxOperandChain; ++i) deepest = absl::StrFormat("f32[2] {%s}", deepest);
  for (const std::string& recipe : std::vector<std::string>{
           "f32[4,3] normal(0,{f32[4] uniform(1,2)}[:,None]) seed=1",
           "f64[2] exponential(scale=49) profile=numpy-default",
           "f32[2] constant({f32[9] normal seed=0 name=\"a }\"}[[7,1]])",
           "f32[7] concat({f32[2] stream=0},[1,2,3],{f64[2] normal profile=torch})",
           "i8[2,4] | pad(lengths={i8[2] uniform(0,5)})",
           "i8[2,4] | pad(axis=0)",
           deepest,
       }) {
    SCOPED_TRACE(recipe);
    const Generator original = Must(Generator::Create(Must(ParseRecipe(recipe))));
    for (const Spec& spec : {Must(ParseRecipe(recipe)), original.spec()}) {
      v1::Spec received;
      ASSERT_TRUE(
          received.ParseFromString(Must(ToProto(spec, {}, CallForm::kTyped)).SerializeAsString()));
      EXPECT_FALSE(received.has_distribution());
      EXPECT_EQ(Must(Generator::Create(Must(FromProto(received)))).spec(), original.spec());
    }
  }
}

TEST(ConvertTest, CallsTakeTheNamesOfRecipes) {
  EXPECT_EQ(Must(ReadText(R"(
      distribution_call { name: "Log-Uniform" arguments { name: "high" number: 2 } }
      step_calls { name: "tril" arguments { name: "diagonal" decimal: "9007199254740993" } }
      step_calls { name: "pad" arguments { name: "lengths" text: "7" } }
      profile_call { name: "jax" arguments { name: "key_path" tensor { values: [1, 2] } } })")),
            Must(ParseRecipe(R"(f32[] log_uniform(high=2) | tril(k=9007199254740993) )"
                             R"(| pad(lengths="7") profile=jax(key_path=[1,2]))")));
}

TEST(ConvertTest, UnknownCallOrArgumentIsUnimplemented) {
  for (const char* text : {
           R"(distribution_call { name: "cauchy" })",
           R"(distribution_call { name: "normal" arguments { name: "cauchy" number: 1 } })",
           R"(step_calls { name: "cauchy" })",
           R"(step_calls { name: "signed" arguments { name: "cauchy" number: 1 } })",
           R"(profile_call { name: "cauchy" })",
       }) {
    EXPECT_TRUE(Fails(ReadText(text), "cauchy", absl::StatusCode::kUnimplemented)) << text;
  }
}

TEST(ConvertTest, MalformedCallIsInvalid) {
  const auto normal = [](const std::string& arguments) {
    return R"(distribution_call { name: "normal" )" + arguments + "}";
  };
  std::string many_steps;
  for (size_t i = 0; i <= kMaxSteps; ++i) many_steps += R"(step_calls { name: "signed" })";
  std::string many_operands;
  for (size_t i = 0; i <= kMaxOperands; ++i)
    many_operands += R"(arguments { name: "x" operand: "{i8[1]}" })";
  const std::pair<std::string, const char*> cases[] = {
      {normal(R"(arguments { name: "mean" operand: "f32[2]" })"), "in braces"},
      {normal(R"(arguments { name: "mean" operand: "{f32[2]} | abs" })"), "at most a slice"},
      {normal(R"(arguments { name: "mean" operand: "$a" })"), "only a plan"},
      {normal(R"x(arguments { name: "mean" operand: "{f32[2] normal(@a.npy)}" })x"), "no file"},
      {R"(distribution_call { name: "concat" )" + many_operands + "}", "the limit is 1024"},
      {"distribution_call {}", "no name"},
      {normal("arguments { number: 1 }"), "no name"},
      {normal(R"(arguments { name: "mean" })"), "no value"},
      {normal(R"(arguments { name: "mean" decimal: "one" })"), "mean"},
      {normal(R"(arguments { name: "mean" tensor { raw_values: "a" } })"), "raw_values"},
      {normal(R"(arguments { name: "mean" number: 1 } arguments { name: "loc" number: 1 })"),
       "twice"},
      {normal("") + "distribution {}", "one form"},
      {R"(step_calls { name: "signed" } distribution { normal {} })", "one form"},
      {R"(profile_call { name: "jax" } profile { jax {} })", "both set"},
      {many_steps, "16 steps"},
  };
  for (const auto& [text, cause] : cases) EXPECT_TRUE(Fails(ReadText(text), cause)) << text;
}

TEST(ConvertTest, OnlyARequestWithCallsIsAnsweredWithCalls) {
  v1::GenerateTensorRequest request;
  request.set_recipe("f32[2] normal");
  EXPECT_EQ(Must(FromProto(request)).form, CallForm::kTyped);
  request.mutable_spec()->mutable_distribution()->mutable_normal();
  EXPECT_EQ(Must(FromProto(request)).form, CallForm::kTyped);
  request.mutable_spec()->mutable_profile_call()->set_name("torch");
  EXPECT_EQ(Must(FromProto(request)).form, CallForm::kByName);
}

TEST(ConvertTest, RefusesWhatTheWireWouldChange) {
  EXPECT_TRUE(Fails(ToProto(Spec{.seed = UINT64_MAX, .negative_seed = true}), "negative seed"));
  EXPECT_TRUE(Fails(ToProto(Spec{.version = 0}), "version"));
  EXPECT_TRUE(Fails(ToProto(Spec{.name = "\xff"}), "UTF-8"));
  const Distribution badly_named{"cast", {{"x", Operand(Spec{.name = "\xff"})}}};
  EXPECT_TRUE(Fails(ToProto(Spec{.distribution = badly_named}), "UTF-8"));
  EXPECT_TRUE(Fails(ToProto(Spec{.distribution = Distribution{"cauchy"}}), "cauchy"));
  EXPECT_TRUE(Fails(ToProto(Spec{.distribution = Distribution{"normal", {{"sd", 1}}}}), "sd"));
}

TEST(ConvertTest, HeaderNamesOnlyLargeTensorsByHash) {
  for (const size_t size : {kHeaderElideAbove, kHeaderElideAbove + 1}) {
    const ParameterTensor weights(std::vector<double>(size, 1));
    const Generator generator = Must(
        Generator::Create({.dtype = DType::kInt32,
                           .distribution = Distribution{"categorical", {{"weights", weights}}}}));
    const v1::Header header = Must(MakeHeader(Must(generator.Open()), {0, 1}));
    const v1::Header typed = Must(MakeHeader(Must(generator.Open()), {0, 1}, CallForm::kTyped));
    const bool named = size > kHeaderElideAbove;
    EXPECT_EQ(header.recipe().find(weights.sha256()) != std::string::npos, named);
    EXPECT_EQ(header.spec().distribution_call().arguments(0).tensor().values().empty(), named);
    EXPECT_EQ(typed.spec().distribution().categorical().has_weights_tensor(), named);
    EXPECT_EQ(Must(FromProto(header.spec())), generator.spec());
    EXPECT_EQ(Must(FromProto(typed.spec())), generator.spec());
  }
}

TEST(ConvertTest, WindowsAndRangesSurviveTheWire) {
  const Window window = {
      {}, {0, 0, -3}, {.start = 5, .drop = true}, {.new_axis = true}, {.step = 0}};
  EXPECT_EQ(Must(FromProto(ToProto(window))), window);
  for (const Range& range : {Range{}, Range{3, 0}, Range{.first = UINT64_MAX}}) {
    EXPECT_EQ(Must(FromProto(ToProto(range))), range);
  }
}

TEST(ConvertTest, HeaderNamesOnlyLargeIndexArraysByHash) {
  const Generator generator = Must(Generator::Create({.shape = {3, 4, 5}}));
  for (const size_t size : {kHeaderElideAbove, kHeaderElideAbove + 1}) {
    const Reader reader = Must(generator.Open(
        {{.start = 1, .drop = true}, {}, {.indices = IndexArray(std::vector<int64_t>(size, 4))}}));
    EXPECT_EQ(Must(FromProto(ToProto(reader.window()))), reader.window());
    const v1::AxisSlice axis = Must(MakeHeader(reader, {0, 1})).window().axes(2);
    EXPECT_TRUE(axis.leading());
    EXPECT_EQ(axis.indices().values().empty(), size > kHeaderElideAbove);
    EXPECT_EQ(axis.indices().sha256().empty(), size <= kHeaderElideAbove);
  }
}

TEST(ConvertTest, UnknownFieldIsUnimplementedAtAnyDepth) {
  const auto spoil = [](google::protobuf::Message* message) {
    message->GetReflection()->MutableUnknownFields(message)->AddVarint(99, 1);
  };
  std::vector<v1::GenerateTensorRequest> requests(9);
  for (auto& request : requests) request.mutable_spec();
  spoil(requests[0].mutable_spec());
  spoil(requests[1].mutable_spec()->mutable_distribution());
  spoil(
      requests[2].mutable_spec()->mutable_distribution()->mutable_normal()->mutable_mean_tensor());
  spoil(requests[3].mutable_spec()->mutable_profile()->mutable_torch());
  spoil(requests[4].mutable_window()->add_axes());
  spoil(requests[5].mutable_range());
  spoil(requests[6].add_parameter_tensors());
  spoil(requests[7].mutable_spec()->mutable_distribution()->add_steps());
  spoil(requests[8].mutable_spec()->add_step_calls()->add_arguments());
  for (const auto& request : requests) {
    EXPECT_TRUE(Fails(FromProto(request), "field 99", absl::StatusCode::kUnimplemented));
  }
}

TEST(ChecksumTest, EmptyDataHasThePublishedHash) {
  EXPECT_EQ(ChunkChecksum({}), 0x2D06800538D394C2U);
}

}  // namespace
}  // namespace tensorwell
