#pragma once

#include <cofab/detail/operation.hpp>
#include <cofab/detail/worker.hpp>

namespace cofab::detail {

/// Starts an operation on a worker and blocks the calling thread, working, until it finishes.
void run_to_completion(executor& owner, void* op, bool (*start)(void*, waiter&, worker&) noexcept);

template <operation Op>
result_of<Op> block_on(executor& owner, Op& op) {
  run_to_completion(owner, &op, [](void* self, waiter& parent, worker& here) noexcept {
    if constexpr (forkable<Op>) {
      if (here.must_fork() && static_cast<Op*>(self)->fork(parent, here)) {
        return false;
      }
    }
    return static_cast<Op*>(self)->start(parent, here);
  });
  return op.take();
}

}  // namespace cofab::detail
