#include "core/collectives/bulk.hpp"

#include <cofab/when_all.hpp>

namespace cofab::detail {

stored_message_ptr set_aside(bytes& data) {
  stored_message_ptr copy = make_scratch(data.size());
  fabric::copy_bytes(copy->payload().data(), data);
  data = copy->payload();
  return copy;
}

task<> pass_round_the_ring(const collective& call, bytes ours, writable_bytes data,
                           partition parts) {
  for (std::size_t age = 0; age + 1 < call.size(); ++age) {
    const bytes sent = age == 0 ? ours : parts.of(data, call.before(age));
    co_await call.exchange(call.after(1), sent, call.before(1),
                           parts.of(data, call.before(age + 1)));
  }
}

task<> pass_along_the_opening(const collective& call, writable_bytes data, partition parts) {
  const opening plan(call.rank(), call.size());
  for (std::size_t index = 0; index < plan.steps(); ++index) {
    const meeting step = plan[index];
    // A guest hears of its own part too, so what it sends must lie elsewhere.
    bytes ours = parts.of(data, step.ours);
    const stored_message_ptr copy = set_aside(ours);
    co_await call.exchange(step.to(), ours, step.from(), parts.of(data, step.theirs));
    if (step.part == meeting::role::ask) {
      move_bytes(parts.of(data, step.ours), ours);
    }
  }
}

task<> deliver_directly(const collective& call, bytes in, partition in_parts, writable_bytes out,
                        partition out_parts, std::size_t skipped) {
  std::vector<exchange_op<recv_op>> transfers;
  // Each starts with its neighbours, so that no rank is everybody's first.
  for (std::size_t distance = 1; distance < call.size(); ++distance) {
    const std::size_t to = call.after(distance);
    const std::size_t from = call.before(distance);
    const bytes sent = in_parts.of(in, to);
    const writable_bytes received = out_parts.of(out, from);
    if (std::max(sent.size(), received.size()) > skipped) {
      transfers.push_back(call.exchange(only_if(sent.size() > skipped, to), sent,
                                        only_if(received.size() > skipped, from), received));
    }
  }
  co_await when_all(transfers);
}

}  // namespace cofab::detail
