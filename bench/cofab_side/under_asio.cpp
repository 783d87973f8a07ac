#include "under_asio.hpp"

#include <cofab/asio.hpp>

#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/io_context.hpp>
#include <asio/steady_timer.hpp>
#include <asio/use_awaitable.hpp>

#include <chrono>
#include <cstddef>
#include <exception>
#include <system_error>

#include "../common/sampler.hpp"

namespace bench::cofab_side {
namespace {

using asio::use_awaitable;

constexpr cofab::tag tag{data_tag};

asio::awaitable<void> ping_pong(cofab::runtime& rt, trial& pass) {
  const cofab::comm world = rt.world();
  payload& data = pass.data();
  for (std::size_t left = pass.iterations(); left > 0; --left) {
    if (pass.rank() == 0) {
      co_await cofab::async(rt, world.send(1, tag, data.out()), use_awaitable);
      co_await cofab::async(rt, world.recv(1, tag, data.in()), use_awaitable);
    } else {
      co_await cofab::async(rt, world.recv(0, tag, data.in()), use_awaitable);
      co_await cofab::async(rt, world.send(0, tag, data.out()), use_awaitable);
    }
  }
}

asio::awaitable<void> idle(cofab::runtime& rt, trial& pass) {
  const cofab::comm world = rt.world();
  payload& data = pass.data();
  if (pass.rank() == 0) {
    co_await cofab::async(rt, world.recv(1, tag, data.in()), use_awaitable);
  } else {
    co_await cofab::async(rt, cofab::sleep_for(idle_time), use_awaitable);
    co_await cofab::async(rt, world.send(0, tag, data.out()), use_awaitable);
  }
}

asio::awaitable<void> pattern_of(cofab::runtime& rt, trial& pass) {
  switch (pass.work().kind) {
    case pattern::ring:
      return ping_pong(rt, pass);
    case pattern::idle:
      return idle(rt, pass);
    default:
      throw unsupported(pass.work());
  }
}

}  // namespace

struct asio_host::event_loop {
  asio::io_context io{1};
  /// With this pending, Asio polls the kernel between handlers, as it does in a server.
  asio::steady_timer other_work{io, std::chrono::hours{24}};
};

asio_host::asio_host(cofab::runtime& rt) : rt_(rt) {}

asio_host::~asio_host() = default;

void asio_host::run_pass(trial& pass) {
  if (!loop_) {
    loop_ = std::make_unique<event_loop>();
  }
  loop_->other_work.async_wait([](std::error_code) {});
  asio::co_spawn(loop_->io, pattern_of(rt_, pass), [this](const std::exception_ptr& failure) {
    loop_->other_work.cancel();
    if (failure) {
      std::rethrow_exception(failure);
    }
  });
  loop_->io.restart();
  loop_->io.run();
}

}  // namespace bench::cofab_side
