#pragma once

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"

// What every C++ test shares.
namespace tensorwell::test {

inline absl::Status StatusOf(const absl::Status& status) { return status; }
template <class T>
absl::Status StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// The value. An error fails the test, with its message.
template <class T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}
inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// EXPECT_TRUE(Fails(ParseShape("2,x"), "shape"));
template <class Result>
::testing::AssertionResult Fails(const Result& result, std::string_view mentioning,
                                 absl::StatusCode code = absl::StatusCode::kInvalidArgument) {
  const absl::Status status = StatusOf(result);
  if (status.code() == code &&
      std::string(status.message()).find(mentioning) != std::string::npos) {
    return ::testing::AssertionSuccess();
  }
  return ::testing::AssertionFailure() << "wanted " << absl::StatusCodeToString(code) << " with \""
                                       << mentioning << "\", but got " << status.ToString();
}

// A file of tests/data. CTest names the folder; by hand, run tests from the project's root.
inline std::filesystem::path DataPath(std::string_view name) {
  const char* folder = std::getenv("TENSORWELL_TEST_DATA");
  return std::filesystem::path(folder != nullptr ? folder : "tests/data") / name;
}

}  // namespace tensorwell::test
