#pragma once

#include "shard.hpp"

#include <cofab/cofab.hpp>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kv {

/// All the shards, one on each rank, as this rank sees them.
class cluster {
 public:
  /// Two communicators of the same ranks. An answer has the tag of its question.
  cluster(cofab::comm questions, cofab::comm answers) : questions_(questions), answers_(answers) {}

  [[nodiscard]] int rank() const { return questions_.rank(); }
  [[nodiscard]] int size() const { return questions_.size(); }
  [[nodiscard]] int owner_of(std::string_view key) const;

  [[nodiscard]] shard& local() { return local_; }
  [[nodiscard]] std::size_t questions_served() const { return questions_served_; }

  /// `shard::execute` on another rank, with one message each way. Throws if that rank is gone.
  cofab::task<> ask(int peer, std::string_view operations, std::string& answers);

  /// Answers `peer` until it is gone. If it left the job rather than died, cancels `service`.
  cofab::task<> serve(int peer, cofab::scope& service);

 private:
  cofab::task<> answer_questions(int peer);

  cofab::comm questions_;
  cofab::comm answers_;
  shard local_;
  std::atomic<std::uint64_t> next_tag_ = 0;
  std::atomic<std::size_t> questions_served_ = 0;
};

}  // namespace kv
