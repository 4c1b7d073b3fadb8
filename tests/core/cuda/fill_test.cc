// When a fill launches, when it copies, and when it refuses.

#include "tensorwell/core/cuda/fill.h"

#include "tensorwell/core/read/stored_bytes.h"
#include "tensorwell/tests/core/cuda/fill_on_device.h"
#include "tensorwell/tests/core/cuda/host_device.h"
#include "tensorwell/tests/support/core.h"

namespace tensorwell::test {
namespace {

using internal::gpu::Job;

absl::StatusOr<std::string> Filled(HostDevice& device, std::string_view recipe,
                                   const ReadOptions& options = {}) {
  const Reader reader = Open(recipe);
  std::string out(reader.byte_size(), '#');
  absl::Status status =
      internal::gpu::Fill(device, reader, 0, std::as_writable_bytes(std::span(out)), options);
  if (status.ok()) return out;
  EXPECT_EQ(out, std::string(out.size(), '#'));
  return status;
}

// As if it flushed subnormals to zero.
class FlushingDevice : public HostDevice {
  absl::Status Launch(const Job& job) override {
    Must(HostDevice::Launch(job));
    if (job.order.scalar != DTypeIds::kFloat32 || job.law.index() == 0) return absl::OkStatus();
    for (float& x : std::span(reinterpret_cast<float*>(job.order.out), job.order.count)) {
      if (std::fpclassify(x) == FP_SUBNORMAL) x = 0;
    }
    return absl::OkStatus();
  }
};

class FailingDevice : public HostDevice {
 public:
  absl::Status failure;

 private:
  absl::Status Launch(const Job& job) override {
    return failure.ok() ? HostDevice::Launch(job) : failure;
  }
};

TEST(DeviceFillTest, AfterTheFirstUseAFillIsOneLaunchAndNoCopy) {
  HostDevice device;
  Must(Filled(device, "float32[5] normal"));
  EXPECT_GT(std::exchange(device.launches, 0), 1);
  Must(Filled(device, "bfloat16[50000] normal"));
  EXPECT_EQ(device.launches, 1);
  EXPECT_EQ(device.largest_write, 0);
}

TEST(DeviceFillTest, OtherRecipesAreCopiedInChunks) {
  for (const char* recipe :
       {"float32[300,300] gamma(2)", "float32[300,300] normal | tril",
        "float32[30000,2] normal([0,5],1)", "S9[9000]", "float32[90000] normal engine=threefry2x32",
        "float32[90000] engine=ars7", "float32[90000] normal profile=torch"}) {
    HostDevice device;
    EXPECT_EQ(Must(Filled(device, recipe, {.chunk_bytes = 9000})), BytesOf(Make(recipe))) << recipe;
    EXPECT_EQ(device.largest_write, 9000) << recipe;
  }
}

TEST(DeviceFillTest, ADeviceThatDisagreesIsRefusedForGood) {
  FlushingDevice device;
  for (const char* recipe : {"int32[9]", "int32[9]", "float32[9] gamma(2)"}) {
    EXPECT_TRUE(
        Fails(Filled(device, recipe), "other bytes than the CPU", absl::StatusCode::kInternal));
  }
  HostDevice other;
  EXPECT_EQ(Must(Filled(other, "int32[9]")), BytesOf(Make("int32[9]")));
}

TEST(DeviceFillTest, ADeviceThatRunsNoKernelGetsCopies) {
  FailingDevice device;
  device.failure = absl::UnimplementedError("no image");
  EXPECT_EQ(Must(Filled(device, "float32[99] normal")), BytesOf(Make("float32[99] normal")));
}

TEST(DeviceFillTest, StoredValuesAreCopiedAndNotGenerated) {
  class Sevens final : public internal::StoredBytes {
    Access access() const override { return kDisk; }
    absl::Status Read(std::span<const internal::ByteRange> ranges) const override {
      for (const internal::ByteRange& range : ranges) std::ranges::fill(range.out, std::byte{7});
      return absl::OkStatus();
    }
  };
  HostDevice device;
  const Reader reader =
      Must(Open("int8[9]").generator().OpenStored(std::make_shared<Sevens>(), {}));
  std::vector<std::byte> out(9);
  EXPECT_EQ(internal::gpu::Fill(device, reader, 0, out), absl::OkStatus());
  EXPECT_EQ(out, std::vector(9, std::byte{7}));
}

TEST(DeviceFillTest, APassingFailureIsNotHeldAgainstTheDevice) {
  FailingDevice device;
  device.failure = absl::ResourceExhaustedError("no memory");
  EXPECT_EQ(Filled(device, "int8[9]").status(), device.failure);
  device.failure = absl::OkStatus();
  EXPECT_EQ(Must(Filled(device, "int8[9]")), BytesOf(Make("int8[9]")));
  EXPECT_EQ(device.largest_write, 0);
}

TEST(DeviceFillTest, APieceOfAWindowSendsOnlyItsOwnIndices) {
  HostDevice device;
  std::vector<std::byte> out(40);
  Must(internal::gpu::Fill(device, Open("int8[5000,4]", ScatteredRows(900)), 2002, out));
  EXPECT_EQ(device.picks_sent, 11);
}

TEST(DeviceFillTest, ScratchThatWillNotDoIsRefused) {
  HostDevice device;
  const Reader reader = Open("int8[5000,1]", ScatteredRows(9));
  std::vector<std::byte> out(9);
  std::vector<std::byte> scratch(80);
  const auto fill = [&](size_t offset, size_t size) {
    return internal::gpu::Fill(device, reader, 0, out, {},
                               std::span(scratch).subspan(offset, size));
  };
  EXPECT_TRUE(Fails(fill(0, 71), "scratch has 71 bytes, but the window's index array needs 72"));
  EXPECT_TRUE(Fails(fill(4, 72), "not aligned"));
  EXPECT_EQ(fill(8, 72), absl::OkStatus());
}

TEST(DeviceFillTest, ArgumentsAreRefusedAsOnTheCpu) {
  HostDevice device;
  const Reader reader = Open("float32[4]");
  std::vector<std::byte> out(20);
  for (const size_t size : {7, 20}) {
    const absl::Status status = internal::gpu::Fill(device, reader, 0, std::span(out).first(size));
    EXPECT_FALSE(status.ok());
    EXPECT_EQ(status, reader.Fill(0, std::span(out).first(size)));
  }
  EXPECT_EQ(device.launches, 0);
}

}  // namespace
}  // namespace tensorwell::test
