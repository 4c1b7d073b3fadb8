#include "tensorwell/core/plans/internal/plan_json.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <stdexcept>
#include <utility>

#include "nlohmann/json.hpp"
#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

constexpr size_t kMaxDepth = 16;

// Windows PowerShell's `>` and Notepad's "Unicode" write UTF-16.
absl::StatusOr<std::string> ToUtf8(std::string_view bytes) {
  const bool little_endian = bytes.starts_with("\xFF\xFE");
  if (!little_endian && !bytes.starts_with("\xFE\xFF")) return std::string(bytes);
  std::u16string units;
  for (size_t i = 2; i + 1 < bytes.size(); i += 2) {
    const auto first = static_cast<unsigned char>(bytes[i]);
    const auto second = static_cast<unsigned char>(bytes[i + 1]);
    units += static_cast<char16_t>(little_endian ? second << 8 | first : first << 8 | second);
  }
  try {
    return std::filesystem::path(units).string();  // The standard library's converter.
  } catch (const std::runtime_error&) {
    return Invalid("it is not valid UTF-16; save it as UTF-8");
  }
}

// The end of the comment that starts at `start`, or `start` if none does.
size_t CommentEnd(std::string_view text, size_t start) {
  const std::string_view rest = text.substr(start);
  if (rest.starts_with('#') || rest.starts_with("//")) {
    return std::min(text.find_first_of("\r\n", start), text.size());
  }
  if (!rest.starts_with("/*")) return start;
  const size_t close = text.find("*/", start + 2);
  return close == std::string_view::npos ? start : close + 2;
}

// Blanks comments and trailing commas. Lines and columns stay as they were, for messages.
void BlankExtensions(std::string& text) {
  size_t last = std::string::npos;  // The last character outside blanks and comments.
  size_t comma = std::string::npos;
  for (size_t i = 0; i < text.size(); ++i) {
    const size_t end = CommentEnd(text, i);
    for (size_t j = i; j < end; ++j) text[j] = text[j] == '\n' ? '\n' : ' ';
    const char c = text[i];
    if (c == ' ' || c == '\t' || c == '\r' || c == '\n') continue;
    if (c == ',' && last != std::string::npos && text[last] != '{') comma = i;
    if (c == '}' && comma != std::string::npos && comma == last) text[comma] = ' ';
    if (c == '"') {
      for (++i; i < text.size() && text[i] != '"';) i += text[i] == '\\' ? 2 : 1;
    }
    last = i;
  }
}

// The usual cause of a syntax error at the start of `rest`, or nothing.
std::string_view Advice(std::string_view rest) {
  for (const std::string_view quote : {"'", "‘", "’", "“", "”", "„"}) {
    if (rest.starts_with(quote)) return R"(; use straight double quotes, as in {"seed": 42})";
  }
  if (rest.starts_with("\xC2\xA0")) return "; replace the no-break space with a plain one";
  return "";
}

class TreeBuilder final : public nlohmann::json::json_sax_t {
 public:
  explicit TreeBuilder(std::string_view text) : text_(text) {}

  absl::StatusOr<JsonValue> Finish() && {
    TW_RETURN_IF_ERROR(status_);
    return std::move(root_);
  }

  bool null() override { return Add(JsonValue::kOther, "null"); }
  bool boolean(bool value) override { return Add(JsonValue::kOther, value ? "true" : "false"); }
  bool binary(binary_t& /*value*/) override { return Add(JsonValue::kOther, "binary data"); }
  bool string(string_t& value) override { return Add(JsonValue::kString, std::move(value)); }
  bool number_integer(number_integer_t value) override {
    return Add(JsonValue::kNumber, std::to_string(value));
  }
  bool number_unsigned(number_unsigned_t value) override {
    return Add(JsonValue::kNumber, std::to_string(value));
  }
  bool number_float(number_float_t /*rounded*/, const string_t& text) override {
    return Add(JsonValue::kNumber, text);
  }
  bool start_object(size_t /*size*/) override { return Push(JsonValue::kObject, "an object"); }
  bool start_array(size_t /*size*/) override { return Push(JsonValue::kOther, "a list"); }
  bool end_object() override { return Pop(); }
  bool end_array() override { return Pop(); }

  bool key(string_t& key) override {
    if (!open_.back().keys.insert(key).second) {
      status_ = Invalid("key %s is repeated; give it once", Quote(key));
    }
    key_ = std::move(key);
    return status_.ok();
  }

  bool parse_error(size_t position, const std::string& token,
                   const nlohmann::json::exception& error) override {
    // Drops the library's error number, and its copy of the token, which may be any bytes.
    std::string_view reason = error.what();
    reason = reason.substr(0, std::min(reason.find("; last read"), reason.find(" parsing '")));
    reason.remove_prefix(reason.find("] ") + 2);
    std::string_view advice = Advice(text_.substr(std::min(position - 1, text_.size())));
    if (advice.empty() && open_.empty() && root_.kind != JsonValue::kObject) {
      advice = R"(; a plan is one object, such as {"tensors": {"x": "float32[100,8]"}})";
    }
    status_ =
        Invalid("it is not valid JSON: %s, near %s%s", reason,
                Quote(token.substr(token.size() - std::min<size_t>(token.size(), 40))), advice);
    return false;
  }

 private:
  struct Container {
    JsonValue value;
    std::set<std::string> keys = {};
  };

  bool Add(JsonValue::Kind kind, std::string text) {
    return Attach({kind, std::exchange(key_, {}), std::move(text)});
  }

  bool Attach(JsonValue value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (open_.back().value.kind == JsonValue::kObject) {
      open_.back().value.members.push_back(std::move(value));
    }
    return true;
  }

  bool Push(JsonValue::Kind kind, std::string words) {
    if (open_.size() == kMaxDepth) status_ = Invalid("it nests more than %d deep", kMaxDepth);
    open_.push_back({{kind, std::exchange(key_, {}), std::move(words)}});
    return status_.ok();
  }

  bool Pop() {
    JsonValue value = std::move(open_.back().value);
    open_.pop_back();
    return Attach(std::move(value));
  }

  std::string_view text_;
  JsonValue root_;
  std::vector<Container> open_;
  std::string key_;
  absl::Status status_;
};

}  // namespace

absl::StatusOr<JsonValue> ParsePlanJson(std::string_view bytes) {
  TW_ASSIGN_OR_RETURN(std::string text, ToUtf8(bytes));
  // The JSON library would take a NUL for the end of the text.
  if (text.find('\0') != std::string::npos) {
    return Invalid("it is not text, for it has a NUL byte; save the plan as JSON in UTF-8");
  }
  BlankExtensions(text);
  if (text.find_first_not_of(" \t\r\n") == std::string::npos) {
    return Invalid(R"(it is empty; write a plan, such as {"tensors": {"x": "float32[100,8]"}})");
  }
  TreeBuilder builder(text);
  nlohmann::json::sax_parse(text, &builder);
  return std::move(builder).Finish();
}

}  // namespace tensorwell::internal
