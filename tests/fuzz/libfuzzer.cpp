// What libFuzzer calls. It leaves arguments with two dashes alone, so one of those picks the
// target.

#include "fuzz/targets.hpp"

namespace {

using namespace cofab::fuzz;

void (*target)(choices, milestones&) = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  for (const std::string_view argument : std::span(*arguments, static_cast<std::size_t>(*count))) {
    target = argument == "--frames"      ? frames
             : argument == "--handshake" ? handshake
             : argument == "--bootstrap" ? bootstrap
                                         : target;
  }
  if (target == nullptr) {
    std::fputs("give --frames, --handshake or --bootstrap\n", stderr);
    std::exit(EXIT_FAILURE);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static milestones reached;
  target(choices(std::as_bytes(std::span(data, size))), reached);
  return 0;
}
// NOLINTEND(readability-identifier-naming)
