#include "fabric/bootstrap/launcher_directory.hpp"

#include "fabric/bootstrap/directory_protocol.hpp"
#include "fabric/environment.hpp"
#include "fabric/phrases.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>

#include <cerrno>
#include <limits>
#include <set>

namespace cofab::fabric {
namespace {

using namespace directory_protocol;

constexpr int largest_int = std::numeric_limits<int>::max();

template <class T>
T required(std::optional<T> value, const char* name) {
  if (!value) {
    throw error(errc::invalid_argument,
                fmt::format("{} is set, but {} is not", address_variable, name));
  }
  return *std::move(value);
}

/// A rank's side of `directory_server`.
class launcher_directory final : public directory {
 public:
  launcher_directory(reactor& events, const std::string& address)
      : events_(events),
        name_(address),
        size_(required(environment::integer(size_variable, 1, largest_int), size_variable)),
        rank_(required(environment::integer(rank_variable, 0, size_ - 1), rank_variable)),
        secret_(required(environment::text(secret_variable), secret_variable)),
        socket_(connect_locally(address, SOCK_SEQPACKET)) {
    if (!socket_) {
      throw_system_error("reaching the launcher");
    }
    // Under Yama, this lets the launcher's other descendants copy to and from our memory.
    prctl(PR_SET_PTRACER, credentials_of_peer(socket_.get()).pid);
  }

  [[nodiscard]] peer_id rank() const noexcept override { return static_cast<peer_id>(rank_); }
  [[nodiscard]] peer_id size() const noexcept override { return static_cast<peer_id>(size_); }
  [[nodiscard]] std::string job_name() const override { return name_; }
  [[nodiscard]] const secret& job_secret() const noexcept override { return secret_; }
  [[nodiscard]] bool spans_hosts() const noexcept override { return false; }
  [[nodiscard]] bool tracks_departures() const noexcept override { return true; }

  void publish(const std::string& address, std::function<void(peer_id, entry)> on_entry) override {
    packet request = make(kind::join, rank());
    request.text = decltype(request.text)(address);
    request.proof = request.expected_proof(secret_);
    packet answer;
    if (!send(request) || receive(answer, 0) <= 0) {
      throw error(errc::handshake_refused, "joining the job: the launcher closed the connection");
    }
    if (answer.version != protocol_version) {
      throw error(errc::handshake_refused,
                  "joining the job: the launcher " + phrases::speaks_version(answer.version));
    }
    if (answer.what != kind::accepted) {
      throw error(errc::handshake_refused, "joining the job: " + answer.text.str());
    }
    on_entry_ = std::move(on_entry);
    watch_ = events_.watch(socket_.get(), [this] { read_answers(); });
  }

  void look_up(peer_id peer) noexcept override {
    if (asked_.insert(peer).second && !send(make(kind::look_up, peer))) {
      watch_ = events_.after({}, [this] { fail_all(); });
    }
  }

  void withdraw() noexcept override {
    watch_.reset();
    packet answer;
    if (send(make(kind::leave, rank()))) {
      while (receive(answer, 0) > 0 && answer.what != kind::accepted) {
      }
    }
  }

 private:
  static packet make(kind what, peer_id about) noexcept {
    packet request;
    request.what = what;
    request.rank = about;
    return request;
  }

  bool send(const packet& request) noexcept {
    return TEMP_FAILURE_RETRY(::send(socket_.get(), &request, sizeof request, MSG_NOSIGNAL)) > 0;
  }

  ssize_t receive(packet& answer, int flags) noexcept {
    return TEMP_FAILURE_RETRY(recv(socket_.get(), &answer, sizeof answer, flags));
  }

  static entry entry_from(const packet& answer) {
    switch (answer.what) {
      case kind::listening:
        return answer.text.str();
      case kind::left:
        return failure{errc::peer_closed, phrases::has_left};
      case kind::never_joined:
        return failure{errc::peer_failed, "exited without joining the job"};
      default:
        return failure{errc::peer_failed, phrases::has_died};
    }
  }

  void read_answers() {
    packet answer;
    ssize_t size = 0;
    while ((size = receive(answer, MSG_DONTWAIT)) > 0) {
      if (asked_.erase(answer.rank) != 0) {
        on_entry_(answer.rank, entry_from(answer));
      }
    }
    if (size == 0 || errno != EAGAIN) {
      fail_all();
    }
  }

  void fail_all() {
    watch_.reset();
    shutdown(socket_.get(), SHUT_RDWR);  // Nobody would read the answer to a later look-up.
    for (const peer_id peer : std::exchange(asked_, {})) {
      on_entry_(peer, failure{errc::peer_failed, phrases::lost_with_launcher});
    }
  }

  reactor& events_;
  std::string name_;
  int size_;
  int rank_;
  secret secret_;
  unique_fd socket_;
  reactor::subscription watch_;
  std::set<peer_id> asked_;
  std::function<void(peer_id, entry)> on_entry_;
};

}  // namespace

std::unique_ptr<directory> find_cofab_run(reactor& events) {
  const auto address = environment::text(address_variable);
  return address ? std::make_unique<launcher_directory>(events, *address) : nullptr;
}

}  // namespace cofab::fabric
