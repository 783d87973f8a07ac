#include "core/ask.hpp"
#include "core/engine/engine.hpp"

#include <cofab/comm.hpp>

#include <fmt/core.h>

namespace cofab {
namespace detail {
namespace {

/// Asks the engine about a rank, from a task or from a plain thread.
template <class Question>
auto ask_about(const comm_state& comm, int rank, std::string_view name, Question question) {
  const auto refusal = [&](std::string_view why) {
    return error(errc::invalid_argument, fmt::format("{} of rank {}: {}", name, rank, why), rank);
  };
  if (rank < 0 || rank >= comm.size) {
    throw refusal(fmt::format("a communicator of size {} has no such rank", comm.size));
  }
  const peer_id other = comm.members[static_cast<std::size_t>(rank)].peer;
  return ask(
      comm, [&](worker& here) { return (engine::of(here).*question)(other, here); }, refusal);
}

}  // namespace

comm_handle::comm_handle() noexcept {
  static comm_state nobody;
  state_ = {std::shared_ptr<comm_state>(), &nobody};
}

comm_lease::comm_lease(const std::shared_ptr<comm_state>& state)
    : shared_(state->home != nullptr ? new(allocate_block(sizeof(shared))) shared{state}
                                     : nullptr) {}

void comm_lease::release(shared* last) noexcept {
  last->~shared();
  free_block(last, sizeof(shared));
}

fast_path* fast_path_of(const comm_state& comm) noexcept {
  const std::shared_ptr<void> runtime = comm.runtime_lifetime.lock();
  return runtime ? &static_cast<engine&>(comm.home->outside()).quick() : nullptr;
}

message_op::kind transfer_plan::kind_for(send_mode mode) {
  switch (mode) {
    case send_mode::standard:
      return message_op::kind::send;
    case send_mode::synchronous:
      return message_op::kind::ssend;
    case send_mode::buffered:
      return message_op::kind::bsend;
  }
  throw error(errc::invalid_argument, "persistent send: there is no such send_mode");
}

std::shared_ptr<transfer_plan> transfer_plan::make(message_op::kind action,
                                                   std::shared_ptr<comm_state> comm,
                                                   source_filter other, tag_filter label,
                                                   input buffer, std::source_location where) {
  if (other.mode == addressing::rank && (other.rank < 0 || other.rank >= comm->size)) {
    throw error(errc::invalid_argument,
                fmt::format("persistent {} rank {}: a communicator of size {} has no such rank",
                            action == message_op::kind::recv ? "recv from" : "send to", other.rank,
                            comm->size),
                other.rank);
  }
  return std::make_shared<transfer_plan>(action, std::move(comm), other, label, std::move(buffer),
                                         where);
}

}  // namespace detail

std::string comm::transport(int peer) const {
  return detail::ask_about(*state_, peer, "transport", &detail::engine::describe_link);
}

back_pressure comm::pressure(int peer) const {
  return detail::ask_about(*state_, peer, "pressure", &detail::engine::pressure_from);
}

}  // namespace cofab
