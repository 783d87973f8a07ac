// The twin of `yield` on Asio alone.

#include <utility>  // Asio 1.22 uses std::exchange without including this.

#include <asio/awaitable.hpp>
#include <asio/co_spawn.hpp>
#include <asio/detached.hpp>
#include <asio/io_context.hpp>
#include <asio/post.hpp>
#include <asio/use_awaitable.hpp>

#include <cstddef>

#include "common/sampler.hpp"

namespace {

// Naming the executor's type makes this twice as fast as with the default, any_io_executor.
using executor = asio::io_context::executor_type;

asio::awaitable<void, executor> yield(executor here, bench::trial& trial) {
  constexpr asio::use_awaitable_t<executor> use_awaitable;
  for (std::size_t left = trial.iterations(); left > 0; --left) {
    co_await asio::post(here, use_awaitable);
  }
}

}  // namespace

int main(int argc, char** argv) {
  asio::io_context io{1};
  return bench::run_lone_side(argc, argv, bench::pattern::yield, [&](bench::trial& trial) {
    asio::co_spawn(io.get_executor(), yield(io.get_executor(), trial), asio::detached);
    io.restart();
    io.run();
  });
}
