// A key-value service that speaks the Redis protocol. Each rank holds a shard and takes clients.
//
//   cofab run -n 3 cofab-kv
//   redis-cli set greeting hello

#include "cluster.hpp"
#include "front_end.hpp"
#include "settings.hpp"
#include "stop_signals.hpp"

#include <fmt/core.h>
#include <unistd.h>
#include <CLI/CLI.hpp>
#include <asio/bind_executor.hpp>
#include <asio/io_context.hpp>
#include <cofab/asio.hpp>

#include <cstdio>
#include <exception>

namespace kv {
namespace {

/// Everything that a rank does at once. Cancelling `service` ends it all, clients included.
cofab::task<> serve(cofab::scope& service, cluster& shards, front_end& door, stop_signals& stop) {
  for (int peer = 0; peer < shards.size(); ++peer) {
    if (peer != shards.rank()) {
      service.spawn(shards.serve(peer, service));
    }
  }
  service.spawn(door.accept_clients(service));
  co_await stop.wait();
  service.cancel();
}

cofab::task<> run_rank(cofab::comm world, asio::io_context& io, stop_signals& stop,
                       const settings& chosen) {
  const cofab::comm answers = co_await world.dup();
  cluster shards(world, answers);
  front_end door(io, shards, chosen);
  fmt::print("rank {} (pid {}) listens on {}\n", world.rank(), getpid(), door.address());
  std::fflush(stdout);

  co_await cofab::with_scope(serve, shards, door, stop);
  fmt::print("rank {} stops with {} keys, having answered {} messages\n", world.rank(),
             shards.local().size(), shards.questions_served());
}

/// With one worker, this thread serves both sockets and messages, and sleeps when both are idle.
void run(const settings& chosen) {
  asio::io_context io;
  stop_signals stop(io);
  cofab::runtime rt;

  std::exception_ptr failure;
  const auto on_end = [&](const std::exception_ptr& thrown) { failure = thrown; };
  cofab::async(rt, run_rank(rt.world(), io, stop, chosen), asio::bind_executor(io, on_end));
  io.run();
  if (failure) {
    std::rethrow_exception(failure);
  }
}

}  // namespace
}  // namespace kv

int main(int argc, char** argv) {
  kv::settings chosen;
  CLI::App cli("A key-value service for Redis clients, sharded over the ranks of a job.");
  cli.option_defaults()->always_capture_default();
  cli.add_option("--bind", chosen.address, "The IP address that every rank listens on");
  cli.add_option("--port", chosen.first_port, "Rank r listens on this + r. 0 picks free ports");
  cli.add_option("--max-request", chosen.max_request, "The longest request, such as 16MiB")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/false).description(""))
      ->check(CLI::Range(std::size_t{64}, std::size_t{1} << 30).description(""));
  cli.add_option("--max-clients", chosen.max_clients, "The most clients that one rank takes")
      ->check(CLI::Range(1, 1'000'000).description(""));
  CLI11_PARSE(cli, argc, argv);

  try {
    kv::run(chosen);
    return 0;
  } catch (const std::exception& failure) {
    fmt::print(stderr, "cofab-kv: {}\n", failure.what());
    return 1;
  }
}
