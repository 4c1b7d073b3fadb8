#include "tensorwell/proto/convert.h"

#include <google/protobuf/unknown_field_set.h>

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "tensorwell/core/recipe.h"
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
      return {{"repeated double " + name, tensor},
              {"repeated uint32 " + name},
              {"repeated uint64 " + name}};
    case Parameter::kFlag:
      return {{"bool " + name}};
    case Parameter::kWord:
    case Parameter::kName:
      return {{"string " + name}};
    case Parameter::kExactOrTensor:
      return {{"Value " + name, tensor}};
  }
  return {};
}

void ExpectAgreement(const Descriptor& choice, std::span<const Signature> signatures) {
  EXPECT_EQ(choice.oneof_decl(0)->field_count(), std::ssize(signatures));
  for (const Signature& signature : signatures) {
    std::string name(signature.name);
    SCOPED_TRACE(name);
    std::ranges::replace(name, '-', '_');
    const FieldDescriptor* field = choice.FindFieldByName(name);
    ASSERT_NE(field, nullptr);
    std::set<std::string> unexplained = Declarations(*field->message_type());
    for (const Parameter& parameter : signature.parameters) {
      const auto forms = Forms(parameter);
      const auto form = std::ranges::find_if(
          forms, [&](const auto& fields) { return std::ranges::includes(unexplained, fields); });
      ASSERT_NE(form, forms.end()) << parameter.name;
      for (const std::string& declaration : *form) unexplained.erase(declaration);
    }
    EXPECT_EQ(unexplained, std::set<std::string>());
  }
}

TEST(ConvertTest, MessagesAgreeWithSignatures) {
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
      v1::Spec received;
      ASSERT_TRUE(received.ParseFromString(Must(ToProto(spec)).SerializeAsString()));
      EXPECT_EQ(Must(Generator::Create(Must(FromProto(received)))).recipe(), original.recipe());
    }
  }
}

TEST(ConvertTest, RefusesWhatTheWireWouldChange) {
  const auto profile = [](const char* text) { return Spec{.profile = Must(ParseProfile(text))}; };
  EXPECT_TRUE(Fails(ToProto(Spec{.seed = UINT64_MAX, .negative_seed = true}), "negative seed"));
  EXPECT_TRUE(Fails(ToProto(profile("jax(key_path=[1.5])")), "key_path"));
  EXPECT_TRUE(Fails(ToProto(profile("jax(key_path=[4294967296])")), "key_path"));
  EXPECT_TRUE(Fails(ToProto(profile("jax(key_path=[[1],[2]])")), "key_path"));
  EXPECT_TRUE(Fails(ToProto(profile("numpy(seed2=18446744073709551616)")), "seed2"));
  EXPECT_TRUE(Fails(ToProto(Spec{.version = 0}), "version"));
  EXPECT_TRUE(Fails(ToProto(Spec{.name = "\xff"}), "UTF-8"));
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
    const bool named = size > kHeaderElideAbove;
    EXPECT_EQ(header.recipe().find(weights.sha256()) != std::string::npos, named);
    EXPECT_EQ(header.spec().distribution().categorical().has_weights_tensor(), named);
    EXPECT_EQ(Must(FromProto(header.spec())), generator.spec());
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
  std::vector<v1::GenerateTensorRequest> requests(8);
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
  for (const auto& request : requests) {
    EXPECT_TRUE(Fails(FromProto(request), "field 99", absl::StatusCode::kUnimplemented));
  }
}

TEST(ChecksumTest, EmptyDataHasThePublishedHash) {
  EXPECT_EQ(ChunkChecksum({}), 0x2D06800538D394C2U);
}

}  // namespace
}  // namespace tensorwell
