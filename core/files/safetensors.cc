#include "tensorwell/core/files/safetensors.h"

#include <algorithm>
#include <limits>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "nlohmann/json.hpp"
#include "tensorwell/core/files/internal/header_bytes.h"
#include "tensorwell/core/json_string.h"
#include "tensorwell/core/status.h"

namespace tensorwell {
namespace {

using Json = nlohmann::json;

constexpr size_t kLengthBytes = 8;
constexpr size_t kAlignment = 8;
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::string_view kFramework = R"("format":"pt")";
constexpr std::string_view kRecipeOf = "recipe:";
constexpr uint64_t kMaxOffset = std::numeric_limits<int64_t>::max() - 2 * kMaxHeaderBytes;

std::string KeyFor(std::string_view name) {
  return std::string(name.empty() || name == kMetadataKey ? "tensor" : name);
}

absl::Status Damaged(std::string_view reason) {
  return Invalid("the .safetensors header is damaged: %s", reason);
}

// Empty unless `object` is an object with a string at `key`.
std::string StringAt(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_string() ? found->get<std::string>() : "";
}

absl::StatusOr<std::vector<int64_t>> SizesAt(const Json& entry, const char* key) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && item.get<uint64_t>() <= uint64_t{INT64_MAX};
  };
  const auto found = entry.find(key);
  if (found == entry.end() || !found->is_array() ||
      !std::all_of(found->begin(), found->end(), is_size)) {
    return Damaged(FormatText("a tensor's %s is not a list of sizes", key));
  }
  return found->get<std::vector<int64_t>>();
}

struct Extent {
  uint64_t begin;
  uint64_t end;
};

absl::StatusOr<Extent> ExtentOf(const Json& entry) {
  TW_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, SizesAt(entry, "data_offsets"));
  if (offsets.size() != 2 || offsets[0] > offsets[1] || std::cmp_greater(offsets[1], kMaxOffset)) {
    return Damaged("a tensor's data_offsets are not a range");
  }
  return Extent{static_cast<uint64_t>(offsets[0]), static_cast<uint64_t>(offsets[1])};
}

// Fills in what one tensor's entry says. `header.data_offset` starts as the end of the header.
absl::Status ReadEntry(const Json& entry, FileHeader& header) {
  header.type_text = StringAt(entry, "dtype");
  const std::span<const DType> dtypes = NamedDTypes();
  const auto type = std::ranges::find_if(
      dtypes, [&](DType dtype) { return SafetensorsTypeText(dtype) == header.type_text; });
  if (type == dtypes.end()) {
    return Invalid("tensor %s has dtype %s, which tensorwell lacks", Quote(header.name),
                   Quote(header.type_text));
  }
  header.dtype = *type;
  header.element_bytes = type->size();
  TW_ASSIGN_OR_RETURN(header.shape, SizesAt(entry, "shape"));
  if (type->is_packed()) {
    if (header.shape.empty() || header.shape.back() % 2 != 0) {
      return Invalid("tensor %s has rows of an odd number of 4-bit values, which tensorwell lacks",
                     Quote(header.name));
    }
    header.shape.back() /= 2;
  }
  TW_ASSIGN_OR_RETURN(header.data_bytes, CountBytes(header.shape, header.element_bytes));
  TW_ASSIGN_OR_RETURN(const Extent extent, ExtentOf(entry));
  if (extent.end - extent.begin != header.data_bytes) {
    return Damaged("a tensor's data_offsets do not match its dtype and shape");
  }
  header.data_offset += extent.begin;
  return absl::OkStatus();
}

// A header's JSON, with what its tensors have in common.
struct HeaderJson {
  Json tensors;
  Json metadata;
  FileHeader common;

  absl::StatusOr<FileHeader> Describe(const std::string& name, const Json& entry) const {
    FileHeader header = common;
    header.name = name;
    header.recipe = StringAt(metadata, std::string(kRecipeOf) + name);
    if (header.recipe.empty()) {
      header.recipe = StringAt(metadata, "recipe");
      header.window = StringAt(metadata, "window");
    }
    TW_RETURN_IF_ERROR(ReadEntry(entry, header));
    return header;
  }
};

// Each bracket or comma takes about fifty bytes once parsed, so their number is limited. A tensor's
// entry has about ten, so this allows several hundred thousand tensors.
bool HasTooManyValues(std::string_view text) {
  constexpr size_t kMaxValues = size_t{1} << 22;
  size_t count = 0;
  bool quoted = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') quoted = !quoted;
    if (quoted && text[i] == '\\') ++i;
    if (!quoted && (text[i] == ',' || text[i] == '[' || text[i] == '{') && ++count > kMaxValues)
      return true;
  }
  return false;
}

absl::StatusOr<HeaderJson> ParseHeaderJson(std::string_view bytes) {
  FileHeader header{.format = FileFormat::kSafetensors};
  TW_ASSIGN_OR_RETURN(header.data_offset, SafetensorsHeaderBytes(bytes));
  if (bytes.size() < header.data_offset) return internal::TruncatedHeader();
  const std::string_view text = bytes.substr(kLengthBytes, header.data_offset - kLengthBytes);
  if (HasTooManyValues(text)) return Invalid("its header has over four million values");
  Json tensors = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  // The JSON library takes a NUL for the end of the text.
  if (!tensors.is_object() || text.find('\0') != std::string_view::npos) {
    return Damaged("it is not a JSON object");
  }
  Json metadata;
  if (const auto found = tensors.find(std::string(kMetadataKey)); found != tensors.end()) {
    metadata = std::move(*found);
    tensors.erase(found);
  }
  if (tensors.empty()) return Invalid("it holds no tensor");
  for (const Json& entry : tensors) {
    TW_ASSIGN_OR_RETURN(const Extent extent, ExtentOf(entry));
    header.file_bytes = std::max(header.file_bytes, header.data_offset + extent.end);
  }
  return HeaderJson{std::move(tensors), std::move(metadata), std::move(header)};
}

// One tensor's part of a header. Moves `offset` past its data.
absl::StatusOr<std::string> EncodeEntry(std::string_view key, const TensorInfo& info,
                                        uint64_t& offset) {
  const std::optional<std::string_view> type_text = SafetensorsTypeText(info.dtype);
  if (!type_text) return CheckFormatHolds(FileFormat::kSafetensors, info.dtype);
  TW_ASSIGN_OR_RETURN(const uint64_t data_bytes, CountBytes(info.shape, info.dtype.size()));
  Shape shape = info.shape;
  if (info.dtype.is_packed() && !info.dtype.row().safetensors.empty()) {  // It counts scalars.
    if (shape.empty() || __builtin_mul_overflow(shape.back(), 2, &shape.back())) {
      return Invalid(
          "the .safetensors format cannot hold %s%s, as it counts scalars along the last axis; use "
          ".bin",
          info.dtype.name(), FormatShape(info.shape));
    }
  }
  offset += data_bytes;
  return FormatText(R"(%s:{"dtype":"%s","shape":%s,"data_offsets":[%d,%d]})", JsonString(key),
                    *type_text, FormatShape(shape), offset - data_bytes, offset);
}

absl::StatusOr<std::string> Frame(const std::vector<std::string>& metadata,
                                  std::vector<std::string> entries) {
  if (!metadata.empty()) {
    entries.insert(entries.begin(),
                   FormatText(R"("%s":{%s})", kMetadataKey, absl::StrJoin(metadata, ",")));
  }
  std::string text = "{" + absl::StrJoin(entries, ",") + "}";
  text.append((kAlignment - text.size() % kAlignment) % kAlignment, ' ');
  if (text.size() > kMaxHeaderBytes) {
    return Invalid(
        "the recipes and names take %d bytes, more than .safetensors allows; use .npy, or a "
        "dataset of several files",
        text.size());
  }
  return internal::EncodeLittleEndian(text.size(), kLengthBytes) + text;
}

}  // namespace

std::optional<std::string_view> SafetensorsTypeText(DType dtype) {
  const std::string_view text = dtype.row().safetensors;
  if (text.empty() && dtype.is_packed()) return DType(DType::kUint8).row().safetensors;
  return text.empty() ? std::nullopt : std::optional(text);
}

absl::StatusOr<std::string> EncodeSafetensorsHeader(const TensorInfo& info) {
  std::vector<std::string> metadata;
  if (info.names_framework) metadata.emplace_back(kFramework);
  if (!info.recipe.empty()) {
    metadata.push_back(R"("recipe":)" + JsonString(info.recipe));
    metadata.push_back(R"("window":)" + JsonString(info.window.empty() ? "..." : info.window));
  }
  uint64_t offset = 0;
  TW_ASSIGN_OR_RETURN(std::string entry, EncodeEntry(KeyFor(info.name), info, offset));
  return Frame(metadata, {std::move(entry)});
}

absl::Status CheckSafetensorsHolds(const TensorInfo& info) {
  if (info.name == kMetadataKey) {
    return Invalid("its name is one that .safetensors keeps for itself; choose another");
  }
  uint64_t offset = 0;
  return EncodeEntry(info.name, info, offset).status();
}

absl::StatusOr<std::string> EncodeSafetensorsHeaderOfAll(std::span<const TensorInfo> tensors) {
  std::vector<std::string> metadata = {std::string(kFramework)};
  std::vector<std::string> entries;
  uint64_t offset = 0;
  for (const TensorInfo& info : tensors) {
    TW_RETURN_IF_ERROR(Annotate(CheckSafetensorsHolds(info), "tensor " + Quote(info.name)));
    TW_ASSIGN_OR_RETURN(entries.emplace_back(), EncodeEntry(info.name, info, offset));
    if (info.recipe.empty()) continue;
    metadata.push_back(JsonString(std::string(kRecipeOf) + info.name) + ":" +
                       JsonString(info.recipe));
  }
  return Frame(metadata, std::move(entries));
}

absl::StatusOr<uint64_t> SafetensorsHeaderBytes(std::string_view preamble) {
  if (preamble.size() <= kLengthBytes) return internal::TruncatedHeader();
  const uint64_t length = internal::DecodeLittleEndian(preamble.substr(0, kLengthBytes));
  if (length > kMaxHeaderBytes || preamble[kLengthBytes] != '{') {
    return Invalid("it is not a .safetensors file");
  }
  return kLengthBytes + length;
}

absl::StatusOr<FileHeader> ParseSafetensorsHeader(std::string_view bytes, std::string_view name) {
  TW_ASSIGN_OR_RETURN(const HeaderJson parsed, ParseHeaderJson(bytes));
  const Json& tensors = parsed.tensors;
  const auto entry = tensors.size() == 1 ? tensors.begin() : tensors.find(KeyFor(name));
  if (entry == tensors.end()) {
    return Invalid(
        "it holds %d tensors%s; name one, such as %s, with verify's --tensor or as @FILE:NAME",
        tensors.size(), name.empty() ? "" : ", and none is called " + Quote(name),
        Quote(tensors.begin().key()));
  }
  return parsed.Describe(entry.key(), *entry);
}

absl::StatusOr<std::vector<FileHeader>> ParseSafetensorsHeaders(std::string_view bytes) {
  TW_ASSIGN_OR_RETURN(HeaderJson parsed, ParseHeaderJson(bytes));
  // These keys are for a file of one tensor. With several, a copy for each could exhaust memory.
  if (parsed.tensors.size() > 1 && parsed.metadata.is_object()) {
    parsed.metadata.erase("recipe");
    parsed.metadata.erase("window");
  }
  std::vector<FileHeader> headers;
  for (const auto& item : parsed.tensors.items()) {
    TW_ASSIGN_OR_RETURN(headers.emplace_back(), parsed.Describe(item.key(), item.value()));
  }
  std::ranges::sort(headers, {}, [](const FileHeader& header) {
    return std::tie(header.data_offset, header.data_bytes, header.name);
  });
  return headers;
}

}  // namespace tensorwell
