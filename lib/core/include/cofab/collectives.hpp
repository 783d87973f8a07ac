#pragma once

#include <cofab/data.hpp>
#include <cofab/detail/comm_handle.hpp>
#include <cofab/reduction.hpp>
#include <cofab/task.hpp>

namespace cofab {

class comm;

/// The operations of `comm` in which all its ranks take part.
class collectives : public detail::comm_handle {
 public:
  using comm_handle::comm_handle;

  // Collectives pair up by the order in which they start on this communicator. If ranks start
  // different ones, or with different sizes, all get `invalid_argument`. When one fails or is
  // cancelled on a rank, it fails on every rank that still waits, naming the rank that caused it.

  /// Completes when every rank has started it.
  task<> barrier(location where = location::current()) const;

  /// Fills `out` with every rank's `in`, in rank order. Both are borrowed until completion, and
  /// `out` is `size()` times as long as `in`. `in` may be this rank's part of `out`.
  template <input_data In, output_data Out>
  task<> allgather(In&& in, Out&& out, location where = location::current()) const {
    return allgather_bytes(detail::input::from(std::forward<In>(in)), detail::output_bytes(out),
                           where);
  }

  /// Yields a communicator of the same ranks, whose messages never meet those of this one.
  task<comm> dup(location where = location::current()) const;

 private:
  task<> allgather_bytes(detail::input in, std::span<std::byte> out, location where) const;
};

}  // namespace cofab
