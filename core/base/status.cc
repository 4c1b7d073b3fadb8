#include "tensorwell/core/status.h"

#include "absl/strings/escaping.h"
#include "tensorwell/core/base/text.h"

namespace tensorwell {

absl::Status Annotate(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  absl::Status annotated(status.code(), FormatText("%s: %s", context, status.message()));
  status.ForEachPayload([&](absl::string_view url, const absl::Cord& payload) {
    annotated.SetPayload(url, payload);
  });
  return annotated;
}

std::string Quote(std::string_view text) {
  // Long enough for a deep path, and far below what gRPC allows in a status.
  constexpr size_t kMaxBytes = 256;
  size_t size = std::min(text.size(), kMaxBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  const std::string shown(text.substr(0, size));
  return FormatText(
      "\"%s%s\"",
      internal::IsUtf8(shown) ? absl::Utf8SafeCHexEscape(shown) : absl::CHexEscape(shown),
      size < text.size() ? "..." : "");
}

}  // namespace tensorwell
