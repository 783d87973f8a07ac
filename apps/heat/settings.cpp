#include "settings.hpp"

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <filesystem>

namespace heat {
namespace {

/// Finds a mistyped path now, and not after the computation.
std::string check_destination(const std::string& file) {
  std::error_code unreadable;
  if (std::filesystem::is_directory(file, unreadable)) {
    return file + " is a directory";
  }
  std::string folder = std::filesystem::path(file).parent_path();
  return folder.empty() ? "" : CLI::ExistingDirectory(folder);
}

}  // namespace

settings parse_command_line(int argc, char** argv) {
  settings chosen;
  const CLI::Validator side = CLI::Range(1, 16'384).description("");

  CLI::App cli("Lets a hot stamp diffuse through a plate, whose rows are split among the ranks.");
  cli.option_defaults()->always_capture_default();
  cli.add_option("--rows", chosen.whole.rows, "The plate's height, in cells")->check(side);
  cli.add_option("--columns", chosen.whole.columns, "Its width")->check(side);
  cli.add_option("--steps", chosen.steps, "How many time steps to take")
      ->check(CLI::Range(0, 1'000'000'000).description(""));
  cli.add_option("--picture", chosen.picture, "The PNG file to write, or '' for none")
      ->check(check_destination);
  cli.add_flag("--check", chosen.check, "Compare the result with a serial run, bit for bit");
  try {
    cli.parse(argc, argv);
  } catch (const CLI::ParseError& failure) {
    std::exit(cli.exit(failure));
  }
  return chosen;
}

}  // namespace heat
