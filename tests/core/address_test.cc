#include "tensorwell/core/base/address.h"

#include "tensorwell/tests/support/testing.h"

namespace tensorwell::internal {
namespace {

using test::Fails;
using test::Must;

TEST(EndpointTest, ReadsOrdinarySpellings) {
  const struct {
    const char* text;
    const char* expected;
  } kCases[] = {
      {"localhost:1", "localhost:1 "}, {"localhost", "localhost:50051 "}, {":7", "127.0.0.1:7 "},
      {"[::1]:7", "[::1]:7 "},         {"[::1]", "[::1]:50051 "},         {"::1", "[::1]:50051 "},
      {"dns:///a.b-c:7", "a.b-c:7 "},  {" a:1, b:2 ,a:1,", "a:1 b:2 "},
  };
  for (const auto& [text, expected] : kCases) {
    std::string printed;
    for (const Endpoint& endpoint : Must(ParseEndpoints({text})))
      printed += endpoint.ToString() + " ";
    EXPECT_EQ(printed, expected);
  }
}

TEST(EndpointTest, RefusesTheRest) {
  for (const char* text : {"", ",", "50051", "a:", "a:0", "a:65536", "a:-1", "a:b", "a:1:2",
                           "a b:1", "[a]:1", "[::1", "https://a:1", "unix://a"}) {
    EXPECT_TRUE(Fails(ParseEndpoints({text}), "host:port")) << text;
  }
}

TEST(EndpointTest, AListenerNeedsBothParts) {
  for (const char* text :
       {"0.0.0.0:0", "[::]:50051", "[fe80::1%eth0]:1", "localhost:65535", "*:1"}) {
    EXPECT_EQ(Must(ParseListenEndpoint("--listen", text)).ToString(), text);
  }
  for (const char* text : {"", "localhost", "::1", ":1", "1", "a:65536", "a:1,b:2", "unix:1"}) {
    EXPECT_TRUE(Fails(ParseListenEndpoint("--listen", text), "--listen is")) << text;
  }
}

TEST(AddressTest, KnowsUnixSockets) {
  EXPECT_EQ(Must(ParseAddress("unix:run/a b.sock")).socket_path, "run/a b.sock");
  EXPECT_EQ(Must(ParseAddress("unix:///run/a:1")).socket_path, "/run/a:1");
  EXPECT_EQ(Must(ParseAddress("unix:50051")).host, "unix");
  EXPECT_TRUE(Fails(ParseAddress("unix:"), "has no path"));
  EXPECT_TRUE(Fails(ParseAddress("unix:" + std::string(108, 'a')), "more than 107"));
  EXPECT_EQ(Must(ParseEndpoints({"unix:///run/a"})).front().ToString(), "unix:/run/a");
  EXPECT_TRUE(Must(ParseListenEndpoint("--listen", "unix:/run/a")).is_socket());
}

}  // namespace
}  // namespace tensorwell::internal
