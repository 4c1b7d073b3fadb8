#include "tensorwell/core/call.h"

#include <cstring>
#include <mutex>

#include "tensorwell/core/sha256.h"

namespace tensorwell {

struct ParameterTensor::Data {
  Shape shape;
  std::vector<double> values;
  bool elided = false;
  std::once_flag hashed;
  std::string sha256;
};

ParameterTensor::ParameterTensor(Shape shape, std::vector<double> values)
    : data_(std::make_shared<Data>()) {
  data_->shape = std::move(shape);
  values.shrink_to_fit();  // Cost counts no spare room.
  data_->values = std::move(values);
}

ParameterTensor::ParameterTensor(std::vector<double> values)
    : ParameterTensor({}, std::move(values)) {
  data_->shape = {static_cast<int64_t>(data_->values.size())};
}

ParameterTensor ParameterTensor::Elided(Shape shape, std::string sha256_hex) {
  ParameterTensor tensor(std::move(shape), {});
  tensor.data_->elided = true;
  tensor.data_->sha256 = std::move(sha256_hex);
  return tensor;
}

const Shape& ParameterTensor::shape() const { return data_->shape; }
std::span<const double> ParameterTensor::values() const { return data_->values; }
bool ParameterTensor::elided() const { return data_->elided; }

const std::string& ParameterTensor::sha256() const {
  if (!elided()) {
    std::call_once(data_->hashed, [&] { data_->sha256 = Sha256Hex(std::as_bytes(values())); });
  }
  return data_->sha256;
}

bool operator==(const ParameterTensor& a, const ParameterTensor& b) {
  if (a.shape() != b.shape()) return false;
  if (a.elided() || b.elided()) return a.sha256() == b.sha256();
  return a.values().size() == b.values().size() &&
         (a.values().empty() ||
          std::memcmp(a.values().data(), b.values().data(), a.values().size_bytes()) == 0);
}

const Value* Call::Find(std::string_view argument) const {
  for (const Argument& candidate : arguments) {
    if (candidate.name == argument) return &candidate.value;
  }
  return nullptr;
}

void Call::Set(std::string_view argument, Value value) {
  for (Argument& candidate : arguments) {
    if (candidate.name == argument) {
      candidate.value = std::move(value);
      return;
    }
  }
  if (arguments.empty()) arguments.reserve(2);
  arguments.push_back({std::string(argument), std::move(value)});
}

}  // namespace tensorwell
