#include "tensorwell/client/cli/command.h"

#include <utility>

#include "tensorwell/core/number.h"

namespace tensorwell::cli {

void Arguments::Add(std::string name, std::vector<std::string> values) {
  values_[std::move(name)] = std::move(values);
}

bool Arguments::Has(std::string_view name) const { return values_.contains(name); }

std::optional<std::string> Arguments::Get(std::string_view name) const {
  const std::vector<std::string> values = GetAll(name);
  if (values.empty()) return std::nullopt;
  return values.back();
}

std::vector<std::string> Arguments::GetAll(std::string_view name) const {
  const auto found = values_.find(name);
  return found == values_.end() ? std::vector<std::string>() : found->second;
}

absl::StatusOr<uint64_t> Arguments::GetUint64(std::string_view name, uint64_t fallback) const {
  const std::optional<std::string> text = Get(name);
  return text ? ParseUint64(name, *text) : fallback;
}

absl::StatusOr<uint64_t> Arguments::GetByteCount(std::string_view name, uint64_t fallback) const {
  const std::optional<std::string> text = Get(name);
  return text ? ParseByteCount(name, *text) : fallback;
}

std::vector<Flag> ConcatFlags(const std::vector<std::vector<Flag>>& lists) {
  std::vector<Flag> flags;
  for (const std::vector<Flag>& list : lists) flags.insert(flags.end(), list.begin(), list.end());
  return flags;
}

}  // namespace tensorwell::cli
