#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <numeric>
#include <vector>

#include "tensorwell/core/files/compare.h"
#include "tensorwell/core/files/internal/fortran_order.h"
#include "tensorwell/core/files/internal/posix.h"
#include "tensorwell/core/files/npy.h"
#include "tensorwell/core/files/safetensors.h"
#include "tensorwell/core/files/writer.h"
#include "tensorwell/core/recipe.h"
#include "tensorwell/core/testing/cursor.h"
#include "tensorwell/tests/core/files/scratch.h"

namespace tensorwell {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using test::Fails;
using test::Must;
using Names = std::set<std::string>;

std::span<const std::byte> Bytes(std::string_view text) { return std::as_bytes(std::span(text)); }

// The parameter is whether the temporary may be unnamed.
class OutputFileTest : public test::ScratchTest, public ::testing::WithParamInterface<bool> {
 protected:
  static absl::StatusOr<OutputFile> Open(const fs::path& path, OutputOptions options = {}) {
    options.allow_unnamed = GetParam();
    return OutputFile::Open(path, options);
  }

  static absl::Status Write(const fs::path& path, std::string_view text,
                            const OutputOptions& options = {}) {
    OutputFile file = Must(Open(path, options));
    Must(file.Append(Bytes(text)));
    return file.Commit();
  }

  const fs::path path_ = folder_ / "a";
};
INSTANTIATE_TEST_SUITE_P(Unnamed, OutputFileTest, ::testing::Bool());

TEST_P(OutputFileTest, ChangesNothingUntilCommitted) {
  Put(path_, "old");
  Must(Must(Open(path_)).Append(Bytes("abandoned")));
  EXPECT_EQ(FilesIn(folder_), Names{"a"});

  OutputFile file = Must(Open(path_));
  Must(file.Append(Bytes("new")));
  EXPECT_EQ(Get(path_), "old");
  Must(file.Commit());
  EXPECT_EQ(Get(path_), "new");
  EXPECT_EQ(FilesIn(folder_), Names{"a"});
}

TEST_P(OutputFileTest, InPlaceLeavesNothingOfTheOldFileWhateverSizeWasExpected) {
  for (const uint64_t expected_bytes : {0, 3, 100}) {
    for (const char* old : {"", "o", "old", "a longer one"}) {
      Put(path_, old);
      Must(Write(path_, "new", {.expected_bytes = expected_bytes, .in_place = true}));
      EXPECT_EQ(Get(path_), "new");
    }
  }
}

TEST_P(OutputFileTest, CannotBeCommittedAfterAFailure) {
  Cancellation cancellation;
  OutputFile file = Must(Open(path_, {.cancellation = &cancellation}));
  cancellation.Cancel();
  EXPECT_TRUE(absl::IsCancelled(file.Append(Bytes("x"))));
  EXPECT_TRUE(absl::IsCancelled(file.Commit()));
  EXPECT_FALSE(fs::exists(path_));
}

TEST_P(OutputFileTest, KeepsPermissionsAndOtherwiseObeysTheUmask) {
  const mode_t old_mask = ::umask(027);
  Must(Write(path_, "1"));
  ::umask(old_mask);
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms(0640));
  fs::permissions(path_, fs::perms(0604));
  Must(Write(path_, "2"));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms(0604));
}

TEST_P(OutputFileTest, RefusesAReadOnlyFile) {
  Put(path_, "old");
  fs::permissions(path_, fs::perms(0444));
  fs::permissions(folder_, fs::perms::all);
  const uid_t user = ::geteuid();
  // Before glibc 2.33, faccessat goes by the real user.
  if (user == 0 && ::setresuid(65534, 65534, 0) != 0) GTEST_SKIP() << "root may write anything";
  const absl::Status status = Open(path_).status();
  ASSERT_EQ(::setresuid(user, user, user), 0);
  EXPECT_TRUE(Fails(status, "Permission denied", StatusCode::kPermissionDenied));
}

TEST_P(OutputFileTest, WritesThroughLinksUnlessToldToTakeTheName) {
  fs::create_directory(folder_ / "sub");
  fs::create_symlink("../a", folder_ / "sub/link");
  fs::create_symlink("sub/link", folder_ / "link");
  for (const char* text : {"dangling", "existing"}) {
    Must(Write(folder_ / "link", text));
    EXPECT_EQ(Get(path_), text);
  }
  Must(Write(folder_ / "link", "own", {.existing = OutputOptions::kReplaceName}));
  EXPECT_EQ(Get(folder_ / "link"), "own");
  EXPECT_EQ(Get(path_), "existing");

  fs::create_symlink("loop", folder_ / "loop");
  EXPECT_TRUE(Fails(Open(folder_ / "loop"), "symbolic links", StatusCode::kFailedPrecondition));
}

TEST_P(OutputFileTest, WritesStraightIntoAPipe) {
  ASSERT_EQ(::mkfifo(path_.c_str(), 0600), 0);
  const internal::Descriptor reader(::open(path_.c_str(), O_RDONLY | O_NONBLOCK));
  Must(Write(path_, "piped"));
  std::string got(5, '\0');
  EXPECT_EQ(::read(reader.get(), got.data(), got.size()), 5);
  EXPECT_EQ(got, "piped");
  EXPECT_TRUE(fs::is_fifo(path_));
  EXPECT_TRUE(Fails(TensorFile::Open(path_), "pipe"));
}

TEST_P(OutputFileTest, OnlyTheFirstOfTwoKeepersWins) {
  OutputFile late = Must(Open(path_, {.existing = OutputOptions::kKeep}));
  Must(Write(path_, "first", {.existing = OutputOptions::kKeep}));
  EXPECT_TRUE(absl::IsAlreadyExists(late.Commit()));
  EXPECT_EQ(Get(path_), "first");
}

TEST_P(OutputFileTest, TakesTheLongestNameAndRefusesBadPathsAtOnce) {
  const fs::path longest = folder_ / std::string(255, 'n');
  Must(Write(longest, "1"));
  Must(Write(longest, "2"));
  EXPECT_EQ(Get(longest), "2");
  EXPECT_TRUE(Fails(Open(longest.native() + "n"), "too long", StatusCode::kFailedPrecondition));
  EXPECT_TRUE(Fails(Open(folder_), "directory", StatusCode::kFailedPrecondition));
  EXPECT_TRUE(Fails(Open(folder_ / "no/a\n"), "no/a\\x0a", StatusCode::kNotFound));
  EXPECT_TRUE(Fails(Open(path_.native() + '\0' + "b"), "NUL"));
  EXPECT_TRUE(Fails(Open(""), "empty"));
  EXPECT_TRUE(Fails(Open(path_, {.expected_bytes = uint64_t{1} << 62}), "No space left",
                    StatusCode::kResourceExhausted));
}

class FilesTest : public test::ScratchTest {
 protected:
  Difference Compare(FileFormat format) const {
    const auto difference = Must(CompareFile(path_, format, info_, source_, reader_.window()));
    return difference.value_or(Difference{.message = "equal"});
  }

  const fs::path path_ = folder_ / "t";
  const Reader reader_ = Must(Must(Generator::Create(Must(ParseRecipe("int16[40,6] seed=3"))))
                                  .Open({{.start = 30, .step = -10}}));
  const TensorInfo info_ = DescribeWindow(reader_);
  const ChunkSource source_ = [this](const ChunkVisitor& visitor) {
    return VisitChunks(reader_, {}, visitor, {.chunk_bytes = 10});
  };
};

TEST_F(FilesTest, SweepRemovesOnlyOldTemporariesThatNoOneHolds) {
  OutputFile live = Must(OutputFile::Open(path_, {.allow_unnamed = false}));
  Put(folder_ / ".tensorwell-dead.tmp", "x");
  Put(folder_ / "notes.tmp", "x");
  for (const std::string& name : FilesIn(folder_)) {
    fs::last_write_time(folder_ / name, fs::file_time_type::clock::now() - std::chrono::hours(1));
  }
  Put(folder_ / ".tensorwell-new.tmp", "x");
  RemoveAbandonedTemporaries(folder_);
  Must(live.Commit());
  EXPECT_EQ(FilesIn(folder_), (Names{".tensorwell-new.tmp", "notes.tmp", "t"}));
}

TEST_F(FilesTest, ASourceOfTheWrongSizeLeavesNoFile) {
  for (const int64_t rows : {3, 5}) {
    EXPECT_TRUE(Fails(WriteTensorFile(path_, FileFormat::kNpy, {DType::kInt16, {rows, 6}}, source_),
                      "the source gave", StatusCode::kDataLoss));
  }
  EXPECT_EQ(FilesIn(folder_), Names{});
}

TEST_F(FilesTest, ComparisonNamesTheElementOfEveryFlippedByteAndEveryCut) {
  for (const FileFormat format : {FileFormat::kNpy, FileFormat::kSafetensors, FileFormat::kRaw}) {
    SCOPED_TRACE(FormatExtension(format));
    Must(WriteTensorFile(path_, format, info_, source_));
    EXPECT_EQ(Compare(format).message, "equal");
    const std::string good = Get(path_);
    const int64_t header_bytes = std::ssize(good) - 48;
    for (int64_t i = 0; i < std::ssize(good); ++i) {
      const int64_t element = std::max<int64_t>(0, i - header_bytes) / 2;
      const std::vector<int64_t> coordinates = {30 - element / 6 * 10, element % 6};
      Put(path_, good.substr(0, i));
      EXPECT_EQ(Compare(format).kind, Difference::kShort);
      EXPECT_EQ(Compare(format).coordinates, coordinates);
      if (i < header_bytes) continue;
      std::string flipped = good;
      flipped[i] ^= 1;
      Put(path_, flipped);
      EXPECT_EQ(Compare(format).kind, Difference::kValue);
      EXPECT_EQ(Compare(format).coordinates, coordinates);
    }
    Put(path_, good + "x");
    EXPECT_EQ(Compare(format).kind, Difference::kLong);
    fs::remove(path_);
    EXPECT_EQ(Compare(format).message, "no such file; the first bad element is [30,0]");
  }
}

TEST_F(FilesTest, TheRightBytesInAnotherShapeDiffer) {
  Must(WriteTensorFile(path_, FileFormat::kNpy, {DType::kInt16, {6, 4}}, source_));
  EXPECT_TRUE(Compare(FileFormat::kNpy)
                  .message.starts_with("it holds int16[6,4], but should hold int16[4,6]"));
}

TEST_F(FilesTest, FortranOrderIsReadRowMajorAtAnyBandSize) {
  Cursor random(1);
  for (int trial = 0; trial < 200; ++trial) {
    FileHeader header{.element_bytes = 4, .shape = Shape(random.Integer(2, 5))};
    for (int64_t& size : header.shape) size = random.Integer(1, 7);
    if (trial % 20 == 0) header.shape[random.Integer(0, 2)] = 2500;  // Gaps too large to read.
    const uint64_t count = Must(CountElements(header.shape));
    header.data_bytes = count * 4;
    std::vector<uint32_t> values(count);
    std::iota(values.begin(), values.end(), 0);
    Put(path_, {reinterpret_cast<const char*>(values.data()), header.data_bytes});

    const auto file = Must(internal::OpenReadable(path_));
    internal::FortranOrderReader reader(*file, header, random.Integer(1, 5 * count));
    const uint64_t first = random.Integer(0, count);
    values.resize(count - first);
    Must(reader.Read(first, std::as_writable_bytes(std::span(values))));
    for (size_t i = 0; i < values.size(); i += 1 + count / 500) {
      const std::vector<int64_t> at = Unravel(first + i, header.shape);
      uint64_t in_file = 0;
      for (size_t a = at.size(); a-- > 0;) in_file = in_file * header.shape[a] + at[a];
      ASSERT_EQ(values[i], in_file) << FormatShape(header.shape) << FormatShape(at);
    }
  }
}

std::string Npy(const std::string& text) {
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size()) + '\0' + text;
}

std::string Safetensors(const std::string& text) {
  return static_cast<char>(text.size()) + std::string(7, '\0') + text;
}

TEST(HeaderTest, ReadsNpyAsOlderNumPyAndOtherLibrariesWriteIt) {
  for (const char* text : {"{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }  \n",
                           R"({"shape":(2,3,),"fortran_order":False,"descr":"f4"})",
                           "{u'descr': u'=f4', u'fortran_order': False, u'shape': ( 2 , 3 )}"}) {
    const FileHeader header = Must(ParseNpyHeader(Npy(text)));
    EXPECT_EQ(header.dtype, DType(DType::kFloat32));
    EXPECT_EQ(header.shape, (Shape{2, 3}));
  }
}

TEST(HeaderTest, RefusesBadNpyHeaders) {
  const auto parse = [](const std::string& descr, const std::string& shape) {
    return ParseNpyHeader(
        Npy("{'descr':" + descr + ",'fortran_order':False,'shape':" + shape + "}"));
  };
  EXPECT_TRUE(Fails(parse("[('a', '<i4'), ('b', '|O')]", "()"), "object array"));
  EXPECT_TRUE(Fails(parse("'<z4'", "()"), "not a NumPy type"));
  EXPECT_TRUE(Fails(parse("[('a', '|V2000000000', (9,))]", "()"), "not a dtype"));
  EXPECT_TRUE(Fails(parse("'<f4'", "(-1,)"), "-1"));
  EXPECT_TRUE(Fails(parse("'<f4'", "(4611686018427387904,)"), "2^63"));
  EXPECT_TRUE(Fails(parse("'<f4'", "(99999999999999999999,)"), "damaged"));
  EXPECT_TRUE(Fails(parse("'<f4'", std::string(100, '(')), "nests"));
  EXPECT_TRUE(Fails(ParseNpyHeader("PK\3\4 a zip archive"), "not a .npy file"));
}

TEST(HeaderTest, RefusesBadSafetensorsHeaders) {
  const auto parse = [](const std::string& entry) {
    return ParseSafetensorsHeader(Safetensors(R"({"x":)" + entry + "}"));
  };
  EXPECT_EQ(Must(parse(R"({"dtype":"I16","shape":[2],"data_offsets":[0,4]})")).name, "x");
  EXPECT_TRUE(Fails(parse(R"({"dtype":"I16","shape":[2],"data_offsets":[0,5]})"), "do not match"));
  EXPECT_TRUE(Fails(parse(R"({"dtype":"I16","shape":[-2],"data_offsets":[0,4]})"), "shape"));
  EXPECT_TRUE(Fails(parse(R"({"dtype":"I16","shape":[2],"data_offsets":[4,0]})"), "range"));
  EXPECT_TRUE(Fails(parse(R"({"dtype":"F4","shape":[2,1],"data_offsets":[0,1]})"), "odd number"));
  EXPECT_TRUE(Fails(parse("7"), "data_offsets"));
  EXPECT_TRUE(Fails(parse("{"), "JSON"));
}

TEST(HeaderTest, AFormatThatCannotHoldADTypeNamesOneThatCan) {
  EXPECT_TRUE(Fails(CheckFormatHolds(FileFormat::kNpy, DType::kBfloat16), "use .safetensors"));
  EXPECT_TRUE(Fails(CheckFormatHolds(FileFormat::kSafetensors, DType::String(4)), "use .npy"));
  for (const DType dtype : NamedDTypes()) {
    EXPECT_TRUE(NpyTypeText(dtype) || SafetensorsTypeText(dtype)) << dtype.name();
  }
}

}  // namespace
}  // namespace tensorwell
