#include <algorithm>
#include <span>

#include "../../../0.1.0/cpp/expect.h"
#include "tensorwell/core/element.h"
#include "tensorwell/core/tensor.h"

namespace released {

struct OwnHalf {
  uint16_t bits;
};

}  // namespace released

template <>
inline constexpr auto tensorwell::kElementDType<released::OwnHalf> = tensorwell::DTypeIds::kFloat16;

namespace released {

void UseElements() {
  namespace tw = tensorwell;
  const tw::Elements x{.seed = 42, .stream = 1, .offset = 2};
  const auto is_element_5_of = [](auto value, const std::string& recipe) {
    const tw::Tensor tensor = Must(tw::Generate(recipe + " seed=42 stream=1 offset=2"));
    return std::ranges::equal(std::as_bytes(std::span(&value, 1)),
                              tensor.bytes().subspan(5 * sizeof(value)));
  };
  Expect(is_element_5_of(x.Bits<uint64_t>(5), "uint64[6] bits"));
  Expect(is_element_5_of(x.Word(5), "uint32[6] bits") && x.Word(5, 1) != x.Word(5));
  Expect(is_element_5_of(x.Uniform<float>(5), "float32[6] uniform"));
  Expect(is_element_5_of(x.Uniform<int32_t>(5, -9, 900), "int32[6] uniform(-9,900)"));
  Expect(is_element_5_of(x.Bernoulli(5), "bool[6] bernoulli(0.5)"));
  Expect(is_element_5_of(x.Bernoulli<float>(5, 0.9), "float32[6] bernoulli(0.9)"));
  Expect(is_element_5_of(x.Normal<double>(5), "float64[6] normal"));
  Expect(is_element_5_of(x.Normal<OwnHalf>(5, 0, 0.02), "float16[6] normal(0,0.02)"));
  Expect(is_element_5_of(x.TruncatedNormal<float>(5), "float32[6] truncated_normal"));
  Expect(
      is_element_5_of(x.TruncatedNormal<float>(5, 0, 1, 1, 3), "f32[6] truncated_normal(0,1,1,3)"));
  using Fp4 = tw::Encoded<tw::DTypeIds::kFloat4E2M1Fn>;
  Expect(is_element_5_of(x.Normal<Fp4>(5).bits, "float4_e2m1fn[6] normal"));
}

}  // namespace released
