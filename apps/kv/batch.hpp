#pragma once

#include "cluster.hpp"
#include "wire.hpp"

#include <cofab/cofab.hpp>

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace kv {

/// A client's pipelined requests. Their operations are sorted by shard, so that each shard is asked
/// once, and the answers are merged back into the order of the requests.
class batch {
 public:
  explicit batch(cluster& shards);

  /// Adds a reply that needs no shard.
  void add_reply(std::string_view reply);

  /// Adds an operation. With `ends_request` false, it shares its reply with the next one.
  void add(const operation& next, bool ends_request = true);

  [[nodiscard]] bool empty() const { return steps_.empty(); }

  /// Appends replies to `out`: all of them, or if they are big, the next few.
  cofab::task<> advance(std::string& out);

 private:
  /// The traffic with one shard.
  struct lane {
    std::string operations;
    std::size_t answered = 0;  ///< The bytes of `operations` whose answers have been taken.
    std::string answers;
    std::string_view unread;  ///< The rest of `answers`.
    bool down = false;

    [[nodiscard]] std::string_view unanswered() const {
      return std::string_view(operations).substr(answered);
    }
    [[nodiscard]] bool must_ask() const { return !down && unread.empty() && !unanswered().empty(); }
  };

  /// Either the next operation in a lane, or the next bytes of `ready_replies_`.
  struct step {
    lane* source = nullptr;
    bool ends_request = true;
    std::size_t ready_bytes = 0;
  };

  /// What the operations of one request add up to.
  struct tally {
    std::size_t found = 0;
    std::optional<std::ptrdiff_t> lost_shard;
  };

  cofab::task<> ask(int owner, lane& traffic);
  void merge(std::string& out);
  void take_answer(lane& source, bool ends_request, std::string& out);
  void clear();

  cluster& shards_;
  std::vector<lane> lanes_;
  std::vector<step> steps_;
  std::size_t steps_merged_ = 0;
  std::string ready_replies_;
  std::size_t ready_bytes_merged_ = 0;
  tally tally_;
};

}  // namespace kv
