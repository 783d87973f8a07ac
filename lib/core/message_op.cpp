#include <cofab/detail/message_op.hpp>

#include <fmt/core.h>

#include <array>

namespace cofab::detail {
namespace {

std::string describe(const message_op& op) {
  if (op.lookup == message_op::manner::watching) {
    return name_of(op);
  }
  const char* const preposition = op.what >= message_op::kind::recv    ? "from"
                                  : op.what == message_op::kind::ready ? "for"
                                                                       : "to";
  const bool tagged = op.what <= message_op::kind::bsend || op.what >= message_op::kind::recv;
  const bool any_rank = op.mode == addressing::any_source && op.rank < 0;
  std::string text = fmt::format("{} {} {}", name_of(op), preposition,
                                 any_rank ? "any rank" : fmt::format("rank {}", op.rank));
  if (tagged) {
    const bool any_tag = (op.key.context & match_key::any_tag_bit) != 0;
    text += any_tag ? " with any tag" : fmt::format(" with tag {}", op.key.tag);
  }
  return text;
}

std::string explain(const message_op& op) {
  if (op.reason != nullptr) {
    return op.error == errc::invalid_argument ? fmt::format(": {}", op.reason)
                                              : fmt::format(": rank {} {}", op.culprit, op.reason);
  }
  switch (op.error) {
    case errc::invalid_argument:
      return fmt::format(": a communicator of size {} has no such rank", op.size);
    case errc::truncated:
      return fmt::format(": {} bytes do not fit a buffer of {}", op.size, op.capacity);
    case errc::limit_exceeded:
      return fmt::format(": there is no memory for {} bytes", op.size);
    default:
      return {};
  }
}

}  // namespace

const char* name_of(const message_op& op) noexcept {
  static constexpr std::array names{"send",  "ssend",  "bsend", "bsend", "connect", "ready",
                                    "flush", "access", "recv",  "recv",  "recv",    "probe"};
  static_assert(names.size() == static_cast<std::size_t>(message_op::kind::probe) + 1);
  if (op.lookup == message_op::manner::watching) {
    return "next_failure";
  }
  if (op.lookup >= message_op::manner::trying) {
    return op.what == message_op::kind::probe ? "try_probe" : "try_recv";
  }
  return names[static_cast<std::size_t>(op.what)];
}

void message_op::finish_without_starting(const executor& running) noexcept {
  const readiness was = std::exchange(start_as, readiness::used);
  if (was == readiness::used) {
    return;
  }
  if (was == readiness::addressless && mode == addressing::rank) {
    set_error(errc::invalid_argument);
  } else if (home != &running) {
    set_error(errc::invalid_argument, "the communicator belongs to another runtime");
  } else {
    size = 0;
  }
  finish();
}

void message_op::throw_failure() { throw_failure_of(describe(*this), explain); }

void message_op::throw_failure_of(const std::string& call,
                                  std::string (*cause)(const message_op&)) {
  if (state != phase::failed) {
    throw cofab::error(errc::invalid_argument, call + ": it has been awaited before, or moved from",
                       rank);
  }
  state = phase::spent;
  throw cofab::error(error, call + cause(*this), culprit);
}

}  // namespace cofab::detail
