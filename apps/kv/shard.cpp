#include "shard.hpp"

#include "buffers.hpp"

namespace kv {

constexpr std::size_t answer_budget = 64 * 1024;

void shard::execute(std::string_view operations, std::string& answers) {
  recycle(answers);
  const std::lock_guard lock(mutex_);
  while (!operations.empty() && answers.size() < answer_budget) {
    wire::append(answers, apply(wire::take_operation(operations)));
  }
}

std::size_t shard::size() const {
  const std::lock_guard lock(mutex_);
  return values_.size();
}

answer shard::apply(const operation& next) {
  if (next.what == verb::set) {
    values_.set(next.key, next.value);
    return {};
  }
  if (next.what == verb::del) {
    return {.found = values_.erase(next.key)};
  }
  const auto value = values_.get(next.key);
  return {.found = value.has_value(), .value = value.value_or("")};
}

}  // namespace kv
