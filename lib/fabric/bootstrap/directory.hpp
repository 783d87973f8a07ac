#pragma once

#include "fabric/connect/address_book.hpp"
#include "fabric/network.hpp"
#include "fabric/reactor.hpp"
#include "fabric/secret.hpp"

#include <chrono>
#include <functional>
#include <memory>
#include <string>

namespace cofab::fabric {

/// How ranks find each other. Each kind of launcher has its own.
class directory : public address_book {
 public:
  /// An address is printable text.
  static constexpr std::size_t longest_address = 1024;

  virtual ~directory() = default;

  [[nodiscard]] virtual peer_id rank() const noexcept = 0;
  [[nodiscard]] virtual peer_id size() const noexcept = 0;
  /// Tells this job from others on the host. It is the same on every rank, and no secret.
  [[nodiscard]] virtual std::string job_name() const = 0;

  /// What those who call this rank must hold.
  [[nodiscard]] virtual const secret& job_secret() const noexcept = 0;
  [[nodiscard]] const secret& secret_of(peer_id) const noexcept override { return job_secret(); }

  /// False only if every rank is known to be on this host, so that no port need be opened.
  [[nodiscard]] virtual bool spans_hosts() const noexcept = 0;

  /// Publishes where this rank listens. `on_entry` then gets the answers to `look_up`.
  virtual void publish(const std::string& address,
                       std::function<void(peer_id, entry)> on_entry) = 0;

  /// From when this returns, the others are told that this rank has left.
  virtual void withdraw() noexcept = 0;
};

/// The directory of the launcher that started this process, or null if it was started bare.
std::unique_ptr<directory> find_directory(reactor& events, const network_settings& settings);

/// Ends an error about a launcher that may have been meant for another process.
inline constexpr const char* how_to_stand_alone =
    "to run as a job of one, set COFAB_STANDALONE=1 or options.standalone";

/// How long to wait for a rank to join when the launcher does not say whether it is running.
std::chrono::nanoseconds start_timeout(const network_settings& settings);

/// For errors: "within 300 s (COFAB_START_TIMEOUT)".
std::string within_start_timeout(std::chrono::nanoseconds timeout);

}  // namespace cofab::fabric
