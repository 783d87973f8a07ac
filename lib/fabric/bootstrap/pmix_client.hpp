#pragma once

#include "fabric/link.hpp"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace cofab::fabric {

/// This process's connection to a PMIx server. It lasts until the process exits, since a server may
/// forget a client that reconnects. libpmix is loaded on first need, so that other jobs do not pay.
class pmix_client {
 public:
  enum class rank_state { unknown, running, ended };

  struct fetched {
    std::optional<std::string> value;
    bool server_lost = false;
  };

  /// Throws `unsupported` if libpmix is missing or the server does not answer.
  static pmix_client& get();

  [[nodiscard]] virtual peer_id rank() const noexcept = 0;
  [[nodiscard]] virtual peer_id size() const noexcept = 0;
  [[nodiscard]] virtual bool spans_hosts() const noexcept = 0;
  [[nodiscard]] virtual std::string job_name() const = 0;

  /// 0 on the first call in this process, then 1, and so on.
  virtual unsigned count_runtime() noexcept = 0;

  virtual void put(const std::string& key, const std::string& value) = 0;

  // These two do not block. `done` runs on any thread, and perhaps never.

  /// Gives no value if the peer has not put one yet and the server does not care to wait.
  virtual void fetch(peer_id peer, const std::string& key, std::function<void(fetched)> done) = 0;

  /// Gives a state for each rank.
  virtual void survey(std::function<void(std::vector<rank_state>)> done) = 0;

 protected:
  ~pmix_client() = default;
};

}  // namespace cofab::fabric
