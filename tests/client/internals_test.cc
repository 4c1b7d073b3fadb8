#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "tensorwell/client/driver/system.h"
#include "tensorwell/client/protocol/failure.h"
#include "tensorwell/client/protocol/responses.h"
#include "tensorwell/client/protocol/stripes.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/proto/checksum.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::client_internal {
namespace {

using std::chrono::milliseconds;
using std::string_view_literals::operator""sv;
using test::Fails;
using test::Must;
using Bytes = std::span<const std::byte>;

constexpr absl::StatusCode kDataLoss = absl::StatusCode::kDataLoss;

Bytes AsBytes(std::string_view text) { return std::as_bytes(std::span(text)); }

// Out of order, with unknown fields of every type, and with a `data` that a later one replaces.
constexpr std::string_view kMessage =
    "\x21\x08\x07\x06\x05\x04\x03\x02\x01"  // checksum
    "\x1a\x01x"                             // data
    "\x48\xff\x01\x35wxyz\x3a\x02hi\x41stuvwxyz"
    "\x10\x80\x80\x80\x80\x10"  // byte_offset
    "\x1a\x04wxyz"              // data
    "\x0a\x02HH"sv;             // header

TEST(RecoveryTest, OnlyTheStartOfAMessageTellsABadElementFromAnOlderServer) {
  const auto recovery = [](const char* message) {
    return RecoveryFrom(absl::InvalidArgumentError(message), false);
  };
  EXPECT_EQ(recovery("bad element: stddev[3] is -1"), Recovery::kNone);
  EXPECT_EQ(recovery("tensors[12]: bad element: stddev[3] is -1"), Recovery::kNone);
  EXPECT_EQ(recovery(R"(mean is "{f32[] name="bad element: "}")"), Recovery::kElsewhere);
  EXPECT_EQ(recovery(R"(tensors[0]: mean is "tensors[1]: bad element: ")"), Recovery::kElsewhere);
}

TEST(StripesTest, ALongRowStaysOnOneReplica) {
  constexpr uint64_t kCount = 1 << 26, kStripeBytes = 2 << 20;
  for (const std::string step : {"sort", "softmax", "cumsum"}) {
    for (const std::string shape : {"[67108864]", "[65536,1024]"}) {
      const Generator generator =
          Must(Generator::Create(Must(ParseRecipe(absl::StrFormat("f32%s | %s", shape, step)))));
      const Reader reader = Must(generator.Open());
      const bool is_one_row = reader.shape().size() == 1;
      const std::vector whole = {ItemOf(reader, {0, kCount})};
      EXPECT_EQ(EndOfStripe(whole, {}, kStripeBytes),
                (is_one_row ? Place{1, 0} : Place{0, kStripeBytes}))
          << generator.recipe();
      std::vector<TransferItem> parts;
      for (uint64_t first = 0; first < kCount; first += kStripeBytes / 4)
        parts.push_back(ItemOf(reader, {first, kStripeBytes / 4}));
      EXPECT_EQ(EndOfStripe(parts, {}, kStripeBytes), StartOf(parts, is_one_row ? parts.size() : 1))
          << generator.recipe();
    }
  }
}

TEST(ChunkParserTest, ReadsAMessageHoweverItIsCut) {
  const Bytes bytes = AsBytes(kMessage);
  for (size_t i = 0; i <= bytes.size(); ++i) {
    for (size_t j = i; j <= bytes.size(); ++j) {
      const std::array pieces = {bytes.first(i), bytes.subspan(i, j - i), bytes.subspan(j)};
      const Chunk chunk = Must(ParseChunk(pieces));
      ASSERT_EQ(chunk.header, "HH");
      ASSERT_EQ(chunk.byte_offset, uint64_t{1} << 32);
      ASSERT_EQ(chunk.checksum, 0x0102030405060708);
      ASSERT_EQ(Gather(chunk.data), "wxyz");
      ASSERT_EQ(chunk.data_bytes, 4);
    }
  }
}

TEST(ChunkParserTest, RefusesMalformedMessages) {
  for (const std::string_view message : {
           "\x10"sv,                                              // No value.
           "\x21\x01\x02"sv,                                      // A short checksum.
           "\x1a\x05wxyz"sv,                                      // Short data.
           "\x1a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"sv,      // Data of 2^64 - 1 bytes.
           "\x10\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01"sv,  // A varint of 11 bytes.
           "\x00\x00"sv,                                          // Field 0.
           "\x0b\x0c"sv,                                          // A group.
       }) {
    EXPECT_TRUE(Fails(ParseChunk(std::array{AsBytes(message)}), "malformed", kDataLoss));
  }
}

TEST(ChunkParserTest, AChunkMustBeNextWholeAndInside) {
  const auto check = [](uint64_t offset, size_t size, uint64_t end) {
    return CheckChunkPlace({offset, size}, /*byte_offset=*/8, end, /*element_bytes=*/4);
  };
  EXPECT_TRUE(check(8, 8, 16).ok());
  EXPECT_TRUE(check(8, 0, 8).ok());
  EXPECT_TRUE(Fails(check(12, 4, 16), "byte_offset 12", kDataLoss));
  EXPECT_TRUE(Fails(check(4, 4, 16), "byte_offset 4", kDataLoss));
  EXPECT_TRUE(Fails(check(8, 12, 16), "12 bytes", kDataLoss));
  EXPECT_TRUE(Fails(check(8, 6, 16), "6 bytes", kDataLoss));
  EXPECT_TRUE(Fails(check(8, 0, 16), "0 bytes", kDataLoss));
}

TEST(ChunkParserTest, CopiesOnlyWhatPassesItsChecksum) {
  Chunk chunk = Must(ParseChunk(std::array{AsBytes(kMessage)}));
  std::array<std::byte, 4> out{};
  EXPECT_TRUE(Fails(CopyChunkData(chunk, out), "checksum", kDataLoss));
  chunk.checksum = ChunkChecksum(AsBytes("wxyz"));
  EXPECT_TRUE(CopyChunkData(chunk, out).ok());
}

TEST(FailureTest, BackoffDoublesUpToItsCapWithJitter) {
  const RetryOptions retry{.initial_backoff = milliseconds(100), .max_backoff = milliseconds(1000)};
  EXPECT_EQ(Backoff(retry, 1, 0).count(), 50);
  EXPECT_EQ(Backoff(retry, 1, 0.9999).count(), 100);
  EXPECT_EQ(Backoff(retry, 3, 0.5).count(), 300);
  EXPECT_EQ(Backoff(retry, 1'000'000, 0).count(), 500);
  EXPECT_EQ(Backoff(retry, 1'000'000, 0.9999).count(), 1000);
}

TEST(FailureTest, AFailedConnectionKeepsOnlyItsReason) {
  const auto tidy = [](const std::string& error) {
    const std::string start = "failed to connect to all addresses; last error: UNKNOWN: ";
    return std::string(CleanStatus(absl::UnavailableError(start + error)).message());
  };
  EXPECT_EQ(tidy("ipv4:127.0.0.1:1: Failed to connect to remote host: Connection refused"),
            "cannot connect (Connection refused)");
  EXPECT_EQ(tidy("CERTIFICATE_VERIFY_FAILED: unable to get local issuer certificate: OK"),
            "cannot connect (unable to get local issuer certificate)");
}

TEST(FailureTest, AProxysAnswerIsNamedAndJudgedByItsStatus) {
  for (const auto& [status, verdict] : {std::pair("401", Recovery::kNone),
                                        {"404", Recovery::kElsewhere},
                                        {"405", Recovery::kNone},
                                        {"413", Recovery::kNone},
                                        {"429", Recovery::kRetry},
                                        {"502", Recovery::kRetry}}) {
    const absl::Status tidy = CleanStatus(
        absl::UnknownError(std::string("Received http2 header with status: ") + status));
    EXPECT_TRUE(Fails(tidy, std::string("HTTP status ") + status, tidy.code()));
    EXPECT_EQ(RecoveryFrom(tidy, false), verdict) << status;
  }
  const absl::Status quoted = absl::InvalidArgumentError("name \"http2 header with status: 502\"");
  EXPECT_EQ(CleanStatus(quoted), quoted);
}

TEST(TrafficTest, CountsWhatHasArrivedFromOneAddressBeforeAnyoneReadsIt) {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int client = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  ASSERT_TRUE(bind(listener, generic, size) == 0 && listen(listener, 1) == 0 &&
              getsockname(listener, generic, &size) == 0 && connect(client, generic, size) == 0);
  const int server = accept(listener, nullptr, nullptr);
  const uint16_t port = ntohs(address.sin_port);

  const uint64_t before = BytesExchangedWith({"127.0.0.1", port});
  std::array<char, 1000> bytes{};
  EXPECT_EQ(send(server, bytes.data(), bytes.size(), 0), 1000);
  EXPECT_EQ(recv(client, bytes.data(), bytes.size(), MSG_PEEK | MSG_WAITALL), 1000);
  EXPECT_EQ(BytesExchangedWith({"127.0.0.1", port}) - before, 1000);
  EXPECT_EQ(BytesExchangedWith({"127.0.0.2", port}), 0);
  EXPECT_EQ(BytesExchangedWith({.socket_path = "/a"}), 0);
  for (const int descriptor : {listener, client, server}) close(descriptor);
}

TEST(FailureTest, AServersTextStaysOnOneLineAndMovesNoCursor) {
  EXPECT_EQ(CleanStatus(absl::InternalError("a\n\x1b[2Jb")), absl::InternalError("a  [2Jb"));
}

}  // namespace
}  // namespace tensorwell::client_internal
