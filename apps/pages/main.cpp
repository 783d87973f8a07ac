// A page-transfer service, as the KV cache of an inference server needs one. A client lists pages,
// and the server writes them into the client's window and notifies it once.
//
//   export COFAB_PAGES_SECRET=$(openssl rand -hex 16)
//   cofab-pages serve &
//   cofab-pages fetch

#include "protocol.hpp"
#include "roles.hpp"

#include <CLI/CLI.hpp>
#include <cofab/runtime.hpp>

#include <cstdio>
#include <cstdlib>

namespace {

std::string check_page_size(const std::string& bytes) {
  return std::stoull(bytes) % sizeof(pages::word) == 0 ? "" : bytes + " is no multiple of 8";
}

}  // namespace

int main(int argc, char** argv) {
  pages::settings chosen;
  const CLI::Validator count = CLI::Range(1, 1'000'000).description("");

  CLI::App cli("Serves pages of memory to other processes, or fetches some.");
  cli.footer("Both sides take their secret from COFAB_PAGES_SECRET.");
  cli.option_defaults()->always_capture_default();
  cli.require_subcommand(1);
  CLI::App& server = *cli.add_subcommand("serve", "Serve pages until interrupted");
  server.add_option("address", chosen.address, "Where to listen; port 0 picks a free one");
  server.add_option("--pages", chosen.pages, "How many pages to hold")->check(count);
  server.add_option("--page-size", chosen.page_size, "Their size, such as 4096 or 64KiB")
      ->transform(CLI::AsSizeValue(false).description(""))
      ->check(CLI::Range(8, 1 << 30).description(""))
      ->check(check_page_size);
  CLI::App& client = *cli.add_subcommand("fetch", "Fetch random pages, check them and time that");
  client.add_option("address", chosen.address, "Where the server listens");
  client.add_option("--batch", chosen.batch, "How many pages to ask for at a time")->check(count);
  client.add_option("--rounds", chosen.rounds, "How often to ask")->check(count);
  CLI11_PARSE(cli, argc, argv);

  // Not an option, since other users can read a command line.
  const char* const secret = std::getenv("COFAB_PAGES_SECRET");
  chosen.secret = CLI::detail::trim_copy(secret != nullptr ? secret : "");
  if (chosen.secret.empty()) {
    std::fputs("cofab-pages: set COFAB_PAGES_SECRET, to the same text on both sides\n", stderr);
    return 2;
  }
  const auto role = server.parsed() ? pages::serve : pages::fetch;
  try {
    // It has no use for other ranks, so it ignores a launcher whose variables it has inherited.
    const cofab::options options{.standalone = true};
    return cofab::run([&](cofab::comm world) { return role(world, chosen); }, options);
  } catch (const cofab::error& bad_setting) {
    std::fprintf(stderr, "cofab-pages: %s\n", bad_setting.what());
    return 1;
  }
}
