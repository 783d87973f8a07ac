#pragma once

#include "fabric/bootstrap/directory.hpp"

#include <vector>

namespace cofab::fabric {

/// The start of a job whose ranks have no launcher to ask, but can all wait for each other. In a
/// first round they say which host they are on, and in a second where they listen.
class gathering {
 public:
  /// Blocks until each rank has given a text, and returns them all in order of rank. A text has at
  /// most `directory::longest_address` bytes.
  using exchange = std::function<std::vector<std::string>(const std::string& mine)>;

  gathering(peer_id rank, peer_id size, exchange all_gather);

  /// If a round is still to come, tells the others that this rank cannot start.
  ~gathering();
  gathering(const gathering&) = delete;
  gathering& operator=(const gathering&) = delete;

  [[nodiscard]] peer_id rank() const noexcept { return rank_; }
  [[nodiscard]] peer_id size() const noexcept { return size_; }

  /// Throws `peer_failed` if some rank cannot start.
  std::vector<std::string> next_round(const std::string& mine);

 private:
  peer_id rank_;
  peer_id size_;
  exchange all_gather_;
  int rounds_left_ = 2;
};

/// The job's secret is `known_to_all` with a random text from rank 0. So the exchange may be
/// overheard only if `known_to_all` is a secret itself.
std::unique_ptr<directory> join_gathering(reactor& events, std::shared_ptr<gathering> members,
                                          const std::string& known_to_all);

}  // namespace cofab::fabric
