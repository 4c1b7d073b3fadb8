#include "tensorwell/core/spec/lists.h"

#include <utility>

#include "tensorwell/core/status.h"

namespace tensorwell::internal {
namespace {

class ListParser {
 public:
  ListParser(std::string_view field, Scanner& scanner, ItemReader add)
      : field_(field), scanner_(scanner), add_(add) {}

  absl::StatusOr<Shape> Parse() && {
    TW_RETURN_IF_ERROR(ParseList(0));
    return std::move(shape_);
  }

 private:
  static constexpr int64_t kUnknown = -1;

  absl::Status Ragged() const {
    return Invalid("%s has lists of unequal length or depth; make them a rectangle", field_);
  }

  absl::Status ParseList(size_t axis) {
    if (axis == kMaxRank) return Invalid("%s nests more than %d lists deep", field_, kMaxRank);
    if (axis == shape_.size()) {
      if (has_items_) return Ragged();
      shape_.resize(axis + 1, kUnknown);
    }
    int64_t size = 0;
    for (; !scanner_.Take(']'); ++size) {
      TW_RETURN_IF_ERROR(scanner_.Take('[') ? ParseList(axis + 1) : ParseElement(axis));
      if (!scanner_.Take(',') && !scanner_.NextIs(']')) {
        return Invalid("%s needs , or ] at %s", field_, scanner_.Here());
      }
    }
    if (shape_[axis] != kUnknown && shape_[axis] != size) return Ragged();
    shape_[axis] = size;
    return absl::OkStatus();
  }

  absl::Status ParseElement(size_t axis) {
    if (axis + 1 != shape_.size()) return Ragged();
    has_items_ = true;
    return add_(scanner_.TakeExpression(",[])"));
  }

  std::string_view field_;
  Scanner& scanner_;
  ItemReader add_;
  Shape shape_;
  bool has_items_ = false;
};

void AppendLists(std::span<const int64_t> shape, absl::FunctionRef<std::string(size_t)> item,
                 size_t& next, std::string& text) {
  if (shape.empty()) {
    text += item(next++);
    return;
  }
  text += '[';
  for (int64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) text += ',';
    AppendLists(shape.subspan(1), item, next, text);
  }
  text += ']';
}

}  // namespace

absl::StatusOr<Shape> ParseLists(std::string_view field, Scanner& scanner, ItemReader add) {
  return ListParser(field, scanner, add).Parse();
}

std::string FormatLists(std::span<const int64_t> shape,
                        absl::FunctionRef<std::string(size_t)> item) {
  std::string text;
  size_t next = 0;
  AppendLists(shape, item, next, text);
  return text;
}

}  // namespace tensorwell::internal
