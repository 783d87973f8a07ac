#include <cofab/detail/background.hpp>

namespace cofab::detail {

background::background(executor& owner) noexcept
    : owner_(owner),
      launcher_{{[](detail::job& base, worker& here) noexcept {
                  background& self = *static_cast<background_job&>(base).whole;
                  if (self.start(self.listener_, here)) {
                    self.let_go(here, running_bit);
                  }
                }},
                this},
      canceller_{{[](detail::job& base, worker& here) noexcept {
                   background& self = *static_cast<background_job&>(base).whole;
                   self.on_cancel(here);
                   self.let_go(here, cancelling_bit);
                 }},
                 this},
      listener_{{[](detail::waiter& base, worker& here, const operation_base*) noexcept {
                  static_cast<background_waiter&>(base).whole->let_go(here, running_bit);
                }},
                this} {}

bool background::reserve_cancellation() noexcept {
  unsigned untouched = running_bit;
  return holds_.compare_exchange_strong(untouched, running_bit | cancelling_bit | cancelled_bit);
}

void background::let_go(worker& here, unsigned bit) noexcept {
  if ((holds_.fetch_sub(bit) & ~cancelled_bit) == bit) {
    on_finished(here);
  }
}

}  // namespace cofab::detail
