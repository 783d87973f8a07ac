#include "settings.hpp"

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <limits>

namespace bfs {

settings parse_command_line(int argc, char** argv) {
  settings chosen;
  const auto between = [](int low, int high) { return CLI::Range(low, high).description(""); };

  CLI::App cli("Searches a generated graph breadth first, and prints traversed edges per second.");
  cli.option_defaults()->always_capture_default();
  cli.add_option("--scale", chosen.scale, "The graph has 2^scale vertices")->check(between(1, 24));
  cli.add_option("--edge-factor", chosen.edge_factor, "Edges per vertex")->check(between(1, 32));
  cli.add_option("--searches", chosen.searches, "How many roots to search from")
      ->check(between(1, 10'000));
  cli.add_option("--seed", chosen.seed, "Chooses the graph and the roots")
      ->check(between(0, std::numeric_limits<int>::max()));
  try {
    cli.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    std::exit(cli.exit(failure));
  }
  return chosen;
}

}  // namespace bfs
