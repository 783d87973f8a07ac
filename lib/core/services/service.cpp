#include "core/services/service_desk.hpp"

#include <cofab/channel.hpp>
#include <cofab/service.hpp>

#include <fmt/core.h>

#include <thread>

namespace cofab {
namespace detail {
namespace {

using fabric::ip_address;

static_assert(server_rank == fabric::server_rank && client_rank == fabric::client_rank);

/// How many clients may wait for `accept`.
constexpr std::size_t most_waiting = 1024;

/// A client that waits for `accept`.
struct arrival {
  std::shared_ptr<connection_record> connection;
  std::uint32_t own_context;
  std::uint32_t their_context;
};

struct waiting_room {
  channel<arrival> clients{std::numeric_limits<std::size_t>::max()};
  std::atomic<std::size_t> occupants = 0;
};

/// Called inside the engine, for a client that has shown the secret.
fabric::service_door::admission admit(service_desk& desk,
                                      const std::shared_ptr<waiting_room>& room) {
  if (room->occupants >= most_waiting) {
    throw error(errc::limit_exceeded, fmt::format("{} clients wait for accept", most_waiting));
  }
  std::shared_ptr<connection_record> connection = desk.admit();
  const std::uint32_t context = connection->contexts.front();
  return {{connection->peer, context}, [room, connection, context](std::uint32_t theirs) {
            ++room->occupants;
            room->clients.try_send({connection, context, theirs});
          }};
}

void check_runtime(const comm_state& any, std::string_view operation) {
  if (any.home != &current_worker()->owner()) {
    throw error(errc::invalid_argument,
                fmt::format("{}: the handle is empty, or belongs to another runtime", operation));
  }
}

/// Throws the failure of an inner step as that of `operation`.
[[noreturn]] void rethrow_as(std::string_view operation, const error& cause, errc code) {
  throw error(code, fmt::format("{}: {}", operation, detail::context_of(cause)));
}

/// A name may take seconds to look up, so that is left to a thread, which nobody has to wait for.
task<std::vector<ip_address>> resolve(std::string address) {
  if (const auto numeric = ip_address::parse(address)) {
    co_return std::vector{*numeric};
  }
  struct lookup {
    event done;
    std::vector<ip_address> found;
    std::exception_ptr failure;
  };
  const auto shared = std::make_shared<lookup>();
  std::thread([shared, address] {
    try {
      shared->found = ip_address::resolve(address);
    } catch (...) {
      shared->failure = std::current_exception();
    }
    shared->done.set();
  }).detach();
  co_await shared->done.wait();
  if (shared->failure) {
    std::rethrow_exception(std::exchange(shared->failure, nullptr));
  }
  co_return std::move(shared->found);
}

/// Checks what `listen` and `connect` are given, and yields the addresses.
task<std::vector<ip_address>> prepare(std::string operation, comm any, std::string address,
                                      bool has_secret) {
  check_runtime(*any.state(), operation);
  if (!has_secret) {
    throw error(errc::invalid_argument, operation + ": the secret is empty");
  }
  try {
    co_return co_await resolve(std::move(address));
  } catch (const error& cause) {
    rethrow_as(operation, cause, detail::errc_of(cause));
  }
}

std::shared_ptr<comm_state> make_comm(const comm_state& any, int own_rank, arrival terms,
                                      std::source_location where) {
  const peer_id self = service_desk::inside(any, std::mem_fn(&service_desk::own_number));
  std::vector<member> members(2, {terms.connection->peer, terms.their_context});
  members[static_cast<std::size_t>(own_rank)] = {self, terms.own_context};
  comm_state parent;
  parent.home = any.home;
  parent.runtime_lifetime = any.runtime_lifetime;
  parent.connection = std::move(terms.connection);
  return parent.derive(own_rank, std::move(members), where);
}

}  // namespace

/// What the handles of a listener share.
class listening_post {
 public:
  /// Called inside the engine.
  listening_post(service_desk& desk, const comm_state& any, const ip_address& local,
                 std::string secret)
      : front_(desk.front()),
        door_(desk.switchboard().open(
            {local, std::move(secret), [&desk, room = room_] { return admit(desk, room); }})),
        address_(door_.address().str()) {
    runtime_.home = any.home;
    runtime_.runtime_lifetime = any.runtime_lifetime;
  }

  ~listening_post() { close(); }
  listening_post(const listening_post&) = delete;
  listening_post& operator=(const listening_post&) = delete;

  [[nodiscard]] const std::string& address() const noexcept { return address_; }

  static task<comm> accept(std::shared_ptr<listening_post> self, std::source_location where) {
    if (!self) {
      throw_error(errc::invalid_argument, "accept: the listener is empty");
    }
    check_runtime(self->runtime_, "accept");
    std::optional<arrival> next = co_await self->room_->clients.recv();
    if (!next) {
      throw error(errc::peer_closed,
                  fmt::format("accept at {}: the listener is closed", self->address_));
    }
    --self->room_->occupants;
    co_return comm(make_comm(self->runtime_, server_rank, *std::move(next), where));
  }

  void close() noexcept {
    if (!closed_.exchange(true)) {
      front_.close(door_);
      room_->clients.close();
      while (room_->clients.try_recv()) {
      }
    }
  }

 private:
  /// It has no members, and so keeps no connection open.
  comm_state runtime_;
  service_desk::counter front_;
  std::shared_ptr<waiting_room> room_ = std::make_shared<waiting_room>();
  const fabric::service_door& door_;
  std::string address_;
  std::atomic<bool> closed_ = false;
};

}  // namespace detail

using detail::service_desk;

std::string listener::address() const { return post_ ? post_->address() : std::string(); }

task<comm> listener::accept(std::source_location where) const {
  return detail::listening_post::accept(post_, where).in_order();
}

void listener::close() const noexcept {
  if (post_) {
    post_->close();
  }
}

task<listener> listen(comm any, std::string address, std::string secret) {
  const std::string operation = fmt::format("listen at \"{}\"", address);
  const auto places = co_await detail::prepare(operation, any, address, !secret.empty());
  co_return service_desk::inside(*any.state(), [&](service_desk& desk) {
    try {
      return listener(std::make_shared<detail::listening_post>(desk, *any.state(), places.front(),
                                                               std::move(secret)));
    } catch (const error& cause) {
      const errc code = detail::errc_of(cause);
      detail::rethrow_as(operation, cause,
                         code == errc::unsupported ? errc::invalid_argument : code);
    }
  });
}

task<comm> connect(comm any, std::string address, std::string secret, std::source_location where) {
  const std::string operation = fmt::format("connect to \"{}\"", address);
  auto places = co_await detail::prepare(operation, any, address, !secret.empty());
  const detail::arrival terms = service_desk::inside(*any.state(), [&](service_desk& desk) {
    const std::shared_ptr<detail::connection_record> made = desk.admit();
    const std::uint32_t context = made->contexts.front();
    desk.switchboard().call(std::move(places), std::move(secret), {made->peer, context});
    return detail::arrival{made, context, 0};
  });
  const comm server(detail::make_comm(*any.state(), client_rank, terms, where));
  try {
    co_await server.connect(server_rank, where);
  } catch (const error& cause) {
    // Other failures are judged below: a server may have sent its last message and closed already.
    if (cause.code() == errc::cancelled) {
      throw error(errc::cancelled, operation);
    }
  }
  service_desk::inside(*any.state(), [&](service_desk& desk) {
    const fabric::peer_id id = terms.connection->peer;
    if (const detail::peer& other = desk.peer_at(id); !other.has_been_up) {
      throw error(other.gone->code, fmt::format("{}: the server {}", operation, other.gone->reason),
                  server_rank);
    }
    server.state()->members[server_rank].context = desk.switchboard().context_of(id);
  });
  co_return server;
}

task<> disconnect(comm connection) {
  const detail::comm_state& state = *connection.state();
  detail::check_runtime(state, "disconnect");
  if (!state.connection) {
    detail::throw_error(errc::invalid_argument, "disconnect: the communicator is no connection");
  }
  const std::shared_ptr<event> done = service_desk::inside(
      state, [&](service_desk& desk) { return desk.end(state.connection->peer); });
  co_await done->wait();
}

}  // namespace cofab
