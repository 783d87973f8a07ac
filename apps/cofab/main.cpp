#include <fmt/format.h>
#include <CLI/CLI.hpp>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <limits>
#include <string>
#include <vector>

#include "info.hpp"
#include "inspect.hpp"
#include "merge_trace.hpp"
#include "run.hpp"
#include "validate.hpp"

namespace cofab::command {
namespace {

constexpr int usage_error = 2;
constexpr double max_grace_seconds = 86400;
constexpr double max_wait_seconds = 1e7;

// CLI11's own conversion reads 010 as eight, and its range check lets NaN through.
template <class Number>
Number parse_number(const std::string& option, const std::string& text, Number low, Number high) {
  Number value{};
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data(), last, value);
  if (error == std::errc{} && end == last && value >= low && value <= high) {
    return value;
  }
  const char* kind = std::is_integral_v<Number> ? "a whole number" : "a number";
  throw CLI::ValidationError(
      option, fmt::format("expected {} from {} to {}, not '{}'", kind, low, high, text));
}

/// `Target` is `milliseconds`, or an optional of them.
template <class Target>
void add_seconds_option(CLI::App& command, const std::string& name, Target& target, double low,
                        double high, const std::string& help) {
  const auto store = [name, &target, low, high](const std::string& text) {
    target = std::chrono::ceil<std::chrono::milliseconds>(
        std::chrono::duration<double>(parse_number(name, text, low, high)));
  };
  command.add_option_function<std::string>(name, store, help)->type_name("SECONDS");
}

struct run_usage : CLI::Formatter {
  std::string make_usage(const CLI::App* /*app*/, std::string /*name*/) const override {
    return "Usage: cofab run -n N [OPTIONS] [--] PROGRAM [ARGUMENTS...]\n";
  }
};

CLI::App* add_run_command(CLI::App& app, run_options& options) {
  CLI::App* command = app.add_subcommand("run", "Start the ranks of a job on this host");
  command->formatter(std::make_shared<run_usage>());
  command
      ->add_option_function<std::string>(
          "-n",
          [&](const std::string& text) { options.ranks = parse_number("-n", text, 1, max_ranks); },
          fmt::format("How many ranks, from 1 to {}", max_ranks))
      ->type_name("N")
      ->required();
  command
      ->add_option_function<std::string>(
          "--bind", [&](const std::string& mode) { options.bind = mode == "cores"; },
          "Give each rank its own cores if they fit (default), or do not")
      ->type_name("MODE")
      ->check(CLI::IsMember({"cores", "none"}));
  add_seconds_option(*command, "--grace", options.grace, 0, max_grace_seconds,
                     fmt::format("Time between asking ranks to end and killing them (default {})",
                                 std::chrono::duration<double>(options.grace).count()));
  add_seconds_option(
      *command, "--hang-timeout", options.hang_timeout, 0.1, max_wait_seconds,
      "Report and end the job once every rank has waited this long with no progress");
  command->add_flag("--label", options.label, "Start each line of output with its rank");
  CLI::Option* keep_going = command->add_flag("--keep-going", options.keep_going,
                                              "Let the other ranks finish when one fails");
  command
      ->add_option_function<std::string>(
          "--status-from",
          [&](const std::string& text) {
            options.status_from = parse_number("--status-from", text, 0, options.ranks - 1);
          },
          "Exit with this rank's status, whatever became of the others")
      ->type_name("RANK")
      ->needs(keep_going);
  return command;
}

CLI::App* add_inspect_command(CLI::App& app, inspect_options& options) {
  CLI::App* command = app.add_subcommand("inspect", "Show what the ranks of a job are waiting for");
  command
      ->add_option_function<std::string>(
          "PID",
          [&](const std::string& text) {
            options.process = parse_number("PID", text, 1, std::numeric_limits<int>::max());
          },
          "A rank or its launcher, if you run more than one job")
      ->type_name("");
  command->add_flag("--json", options.json, "Print all of it as JSON, with the counters");
  add_seconds_option(*command, "--wait", options.patience, 0.001, max_wait_seconds,
                     fmt::format("Time after which a silent rank counts as computing (default {})",
                                 std::chrono::duration<double>(options.patience).count()));
  return command;
}

/// Removes the program and its arguments from `cofab run`'s, so that CLI11 never interprets them.
std::vector<std::string> take_program(std::vector<std::string>& arguments,
                                      const CLI::App& command) {
  auto next = arguments.begin() + 1;
  while (next != arguments.end() && next->starts_with('-') && *next != "--") {
    if (*next == "-np") {  // As mpirun spells it.
      *next = "-n";
    }
    const CLI::Option* option = command.get_option_no_throw(*next++);
    if (option != nullptr && option->get_items_expected_min() > 0 && next != arguments.end()) {
      ++next;
    }
  }
  const bool separated = next != arguments.end() && *next == "--";
  std::vector<std::string> program(separated ? next + 1 : next, arguments.end());
  arguments.erase(next, arguments.end());
  return program;
}

int dispatch(std::vector<std::string> arguments) {
  CLI::App app("Runs programs that use cofab, and shows how they would communicate.", "cofab");
  app.set_version_flag("--version", "cofab " COFAB_VERSION);
  app.require_subcommand(0, 1);
  run_options options;
  const CLI::App* run_command = add_run_command(app, options);
  inspect_options inspection;
  const CLI::App* inspect_command = add_inspect_command(app, inspection);
  std::string trace_folder;
  std::string merged_trace;
  CLI::App* merge_command =
      app.add_subcommand("merge-trace", "Join the ranks' timelines into one file for Perfetto");
  merge_command->add_option("FOLDER", trace_folder, "What COFAB_TRACE named")
      ->required()
      ->type_name("");
  merge_command->add_option("-o", merged_trace, "The result (default FOLDER/trace.json)")
      ->type_name("FILE");
  app.add_subcommand("info", "Show the providers found and the settings in force");
  CLI::App* validate_command = app.add_subcommand(
      "validate", "Check that messages cross this host's EFA device, or COFAB_PROVIDER");
  std::vector<std::string> rank_providers;
  validate_command->add_option("--as-rank", rank_providers)->group("");  // Hidden.

  try {
    if (!arguments.empty() && arguments.front() == "run") {
      options.program = take_program(arguments, *run_command);
    }
    std::ranges::reverse(arguments);  // The order in which CLI11 takes them.
    app.parse(arguments);
    if (app.get_subcommands().empty()) {
      throw CLI::RequiredError("a command");
    }
    if (run_command->parsed() && options.program.empty()) {
      throw CLI::RequiredError("a program to run");
    }
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    const std::vector<CLI::App*> given = app.get_subcommands();
    fmt::print(stderr, "cofab: {}\nTry 'cofab {}--help'.\n", error.what(),
               given.empty() ? "" : given.front()->get_name() + ' ');
    return usage_error;
  }
  if (validate_command->parsed()) {
    return rank_providers.empty() ? validate() : validate_as_rank(rank_providers);
  }
  if (inspect_command->parsed()) {
    return inspect(inspection);
  }
  if (merge_command->parsed()) {
    return merge_trace(trace_folder, merged_trace);
  }
  return run_command->parsed() ? run(options) : info();
}

}  // namespace
}  // namespace cofab::command

int main(int argc, char** argv) {
  try {
    return cofab::command::dispatch({argv + std::min(argc, 1), argv + argc});
  } catch (const std::exception& error) {
    std::fflush(stdout);
    fmt::print(stderr, "cofab: {}\n", error.what());
    return EXIT_FAILURE;
  }
}
