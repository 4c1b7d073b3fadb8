#pragma once

#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>

#include "tensorwell/core/files/reader.h"
#include "tensorwell/tests/support/testing.h"

namespace tensorwell::test {

// A fixture with an empty folder of its own.
class ScratchTest : public ::testing::Test {
 protected:
  ScratchTest() {
    std::string name = ::testing::TempDir() + "/tensorwell-test-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    folder_ = name;
  }
  ~ScratchTest() override { std::filesystem::remove_all(folder_); }

  static void Put(const std::filesystem::path& path, std::string_view bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
  }

  static std::string Get(const std::filesystem::path& path) {
    return Must(ReadWholeFile(path, 1 << 28));
  }

  // Everything but folders, hidden files too.
  static std::set<std::string> FilesIn(const std::filesystem::path& folder) {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (!entry.is_directory()) names.insert(entry.path().lexically_relative(folder));
    }
    return names;
  }

  std::filesystem::path folder_;
};

}  // namespace tensorwell::test
