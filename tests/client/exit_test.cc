// How a program that has the client ends.

#include <openssl/crypto.h>

#include <cstdlib>

#include "tensorwell/tests/client/requests.h"

namespace tensorwell::test {
namespace {

// Handlers run in reverse order, so this one follows any that OpenSSL's first use would add.
[[noreturn]] void UseOpenSslAndExit() {
  std::atexit([] { std::_Exit(OPENSSL_init_crypto(0, nullptr) == 1 ? 0 : 1); });
  Expected(Whole("float32[2]"));
  std::exit(2);
}

TEST(ExitDeathTest, OpenSslStaysUsableForTheThreadsThatGrpcLeavesRunning) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process, in which nothing has used it.
  EXPECT_EXIT(UseOpenSslAndExit(), ::testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace tensorwell::test
