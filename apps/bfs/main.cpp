// Searches a graph breadth first, the plain way: each edge that leads to another rank is a message
// of its own. cofab packs them into frames.
//
//   cofab run -n 4 cofab-bfs

#include "graph.hpp"
#include "report.hpp"
#include "search.hpp"
#include "settings.hpp"

#include <cofab/cofab.hpp>

#include <array>
#include <cstddef>
#include <iostream>
#include <span>
#include <vector>

namespace bfs {
namespace {

constexpr cofab::tag edge_tag{1};

cofab::task<> send_edges(cofab::comm world, search& mine) {
  for (const vertex from : mine.frontier()) {
    for (const vertex to : mine.neighbours(from)) {
      const edge next{from, to};
      if (mine.owns(to)) {
        mine.visit(next);
      } else {
        co_await world.bsend(mine.owner(to), edge_tag, next);
      }
    }
  }
  for (int peer = 0; peer < world.size(); ++peer) {
    if (peer != world.rank()) {
      co_await world.bsend(peer, edge_tag, end_of_level);
    }
  }
}

cofab::task<> receive_edges(cofab::comm world, search& mine) {
  std::array<edge, 1024> edges;
  for (int senders = world.size() - 1; senders > 0;) {
    const auto got = co_await world.recv_many(cofab::any_source, edge_tag, edges);
    for (const edge arrived : std::span(edges).first(got.count)) {
      if (arrived == end_of_level) {
        --senders;
      } else {
        mine.visit(arrived);
      }
    }
  }
}

cofab::task<> search_from(cofab::comm world, search& mine, vertex root) {
  mine.start(root);
  for (std::size_t reached = 1; reached > 0;) {
    co_await cofab::when_all(send_edges(world, mine), receive_edges(world, mine));
    const std::size_t reached_here = mine.next_level();
    co_await world.allreduce(reached_here, reached, cofab::sum);
  }
}

cofab::task<> run_searches(cofab::comm world, const settings& chosen) {
  const graph whole = generate(chosen);
  search mine(whole, world.rank(), world.size());
  report results(whole, world.rank(), world.size());
  std::vector<vertex> parents(mine.parents().size() * static_cast<std::size_t>(world.size()));

  for (const vertex root : whole.roots) {
    co_await world.barrier();
    const auto start = clock::now();
    co_await search_from(world, mine, root);
    const seconds elapsed = clock::now() - start;

    co_await world.gather(0, mine.parents(), parents);
    results.add(root, parents, elapsed);
  }
  results.conclude();
}

}  // namespace
}  // namespace bfs

int main(int argc, char** argv) {
  const bfs::settings chosen = bfs::parse_command_line(argc, argv);
  try {
    // On one worker, sending and receiving take turns, and so share a search without a lock.
    const cofab::options options{.workers = 1};
    return cofab::run([&](cofab::comm world) { return bfs::run_searches(world, chosen); }, options);
  } catch (const cofab::error& bad_setting) {
    std::cerr << "cofab-bfs: " << bad_setting.what() << '\n';
    return 1;
  }
}
