#pragma once

#include <cofab/detail/sync.hpp>

#include <atomic>
#include <thread>

namespace cofab::detail {

/// Tells the processor that this is a spin loop.
inline void spin_pause() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

/// For waits that are short unless the other thread has lost its core.
template <class Condition>
void spin_until(Condition satisfied) noexcept {
  for (unsigned spins = 0; !satisfied(); ++spins) {
    if (spins < 64) {
      spin_pause();
    } else {
      std::this_thread::yield();
    }
  }
}

/// Spends about `cycles` cycles without touching memory. Inlined, its speed would vary by caller.
[[gnu::noinline, gnu::aligned(64)]] inline void spin_for(unsigned cycles) noexcept {
  for (; cycles != 0; --cycles) {
    asm volatile("");
  }
}

inline void prefetch(const void* address) noexcept {
  __builtin_prefetch(address);
  asm volatile("");  // Or GCC drops a function that only prefetches, as having no effect.
}

/// Asks for a cache line with the right to write it.
inline void prefetch_for_writing(const void* address) noexcept {
#if defined(__x86_64__)
  // The builtin gives a plain prefetch unless the whole build targets a newer processor.
  asm volatile("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#else
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace cofab::detail
