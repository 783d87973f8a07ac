#pragma once

#include <cofab/detail/blocking_call.hpp>
#include <cofab/detail/comm_state.hpp>

namespace cofab::detail {

/// Runs `Call` on a worker, as an operation.
template <class Call>
struct call_on_worker : operation_base {
  explicit call_on_worker(Call wanted) : call(std::move(wanted)) {}

  bool start(waiter&, worker& here) noexcept {
    answer = call(here);
    return true;
  }

  void cancel(worker&) noexcept {}
  [[nodiscard]] bool failed() const noexcept { return false; }
  auto take() { return std::move(answer); }

  Call call;
  std::invoke_result_t<Call, worker&> answer{};
};

/// Returns `question(worker)` from the runtime of `comm`, for a task or a plain thread. If it
/// cannot, it throws what `refusal` makes of the reason.
template <class Question, class Refusal>
auto ask(const comm_state& comm, Question question, Refusal refusal) {
  if (worker* const here = current_worker()) {
    if (&here->owner() != comm.home) {
      throw refusal("the communicator belongs to another runtime");
    }
    return question(*here);
  }
  const std::shared_ptr<void> runtime = comm.runtime_lifetime.lock();
  if (!runtime) {
    throw refusal("the communicator's runtime is gone");
  }
  call_on_worker op(question);
  return block_on(*comm.home, op);
}

}  // namespace cofab::detail
