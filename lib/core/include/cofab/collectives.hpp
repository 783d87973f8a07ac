#pragma once

#include <cofab/detail/collective_data.hpp>
#include <cofab/detail/comm_handle.hpp>
#include <cofab/task.hpp>

#include <optional>

namespace cofab {

class comm;

/// The operations of `comm` in which all its ranks take part. They pair up by the order in which
/// they start on this communicator, and none completes before every rank has started it.
///
/// Data and a named `op` are borrowed until completion, and temporaries are moved in. Counts are
/// copied. `in` and `out` may overlap. A buffer that only the root uses may be empty elsewhere.
///
/// If ranks disagree on the collective, a size, the root, the type of element or the operator, all
/// get `invalid_argument` and no output is touched. When one fails otherwise or is cancelled, it
/// fails on every rank that still waits, naming the rank that caused it, and outputs may be partly
/// written. The communicator stays usable.
class collectives : public detail::comm_handle {
  using count_list = std::span<const std::size_t>;

 public:
  using comm_handle::comm_handle;

  /// Completes when every rank has started it.
  task<> barrier(location where = location::current()) const;

  /// Fills `data` with the root's.
  template <output_data Data>
  task<> broadcast(int root, Data&& data, location where = location::current()) const {
    return broadcast_bytes(root, detail::output_bytes(data), type_of<Data>, where);
  }

  // A buffer with a part for each rank holds them in rank order, without gaps. Parts are equal,
  // unless `counts` gives the number of elements in each.

  /// Fills the root's `out` with every rank's `in`.
  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> gather(int root, In&& in, Out&& out, location where = location::current()) const {
    return gather_bytes(root, input_of<In>(in), detail::output_bytes(out), {}, type_of<In>, where);
  }

  /// Every rank calls this form. `counts` may be empty except on the root.
  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> gather(int root, In&& in, Out&& out, count_list counts,
                location where = location::current()) const {
    return gather_bytes(root, input_of<In>(in), detail::output_bytes(out), counted<Out>(counts),
                        type_of<In>, where);
  }

  /// Fills `out` with every rank's `in`.
  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> allgather(In&& in, Out&& out, location where = location::current()) const {
    return allgather_bytes(input_of<In>(in), detail::output_bytes(out), {}, type_of<In>, where);
  }

  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> allgather(In&& in, Out&& out, count_list counts,
                   location where = location::current()) const {
    return allgather_bytes(input_of<In>(in), detail::output_bytes(out), counted<Out>(counts),
                           type_of<In>, where);
  }

  /// Fills `out` with this rank's part of the root's `in`.
  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> scatter(int root, In&& in, Out&& out, location where = location::current()) const {
    return scatter_bytes(root, input_of<In>(in), {}, detail::output_bytes(out), type_of<Out>,
                         where);
  }

  /// Every rank calls this form. `counts` may be empty except on the root.
  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> scatter(int root, In&& in, count_list counts, Out&& out,
                 location where = location::current()) const {
    return scatter_bytes(root, input_of<In>(in), counted<In>(counts), detail::output_bytes(out),
                         type_of<Out>, where);
  }

  /// Fills `out` with this rank's part of every rank's `in`.
  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> alltoall(In&& in, Out&& out, location where = location::current()) const {
    return alltoall_bytes(input_of<In>(in), {}, detail::output_bytes(out), {}, type_of<In>, where);
  }

  template <input_data In, output_data Out>
    requires detail::have_the_same_kind_of_number<In, Out>
  task<> alltoall(In&& in, count_list in_counts, Out&& out, count_list out_counts,
                  location where = location::current()) const {
    return alltoall_bytes(input_of<In>(in), counted<In>(in_counts), detail::output_bytes(out),
                          counted<Out>(out_counts), type_of<In>, where);
  }

  // Reductions combine the ranks' `in` element by element, in rank order. `op` is `cofab::sum` or
  // the like, or any associative `T(const T&, const T&)`. If it throws, that rank gets the
  // exception and all others get `errc::exception`.

  /// Fills the root's `out` with the combination of all ranks.
  template <input_data In, output_data Out, detail::reduction_for<In> Op>
    requires detail::same_elements<In, Out>
  task<> reduce(int root, In&& in, Out&& out, Op&& op, location where = location::current()) const {
    return reduce_bytes(root, input_of<In>(in), detail::output_bytes(out), combiner_of<In, Op>(op),
                        where);
  }

  /// In place: the root's `data` becomes the result.
  template <output_data Data, detail::reduction_for<Data> Op>
  task<> reduce(int root, Data&& data, Op&& op, location where = location::current()) const {
    return reduce(root, data, data, std::forward<Op>(op), where);
  }

  /// Fills `out` with the combination of all ranks. Every rank gets the same bits.
  template <input_data In, output_data Out, detail::reduction_for<In> Op>
    requires detail::same_elements<In, Out>
  task<> allreduce(In&& in, Out&& out, Op&& op, location where = location::current()) const {
    return allreduce_bytes(input_of<In>(in), detail::output_bytes(out), combiner_of<In, Op>(op),
                           where);
  }

  /// In place.
  template <output_data Data, detail::reduction_for<Data> Op>
  task<> allreduce(Data&& data, Op&& op, location where = location::current()) const {
    return allreduce(data, data, std::forward<Op>(op), where);
  }

  /// Fills `out` with the combination of the ranks up to and including this one.
  template <input_data In, output_data Out, detail::reduction_for<In> Op>
    requires detail::same_elements<In, Out>
  task<> scan(In&& in, Out&& out, Op&& op, location where = location::current()) const {
    return scan_bytes(true, input_of<In>(in), detail::output_bytes(out), combiner_of<In, Op>(op),
                      where);
  }

  /// The same for the ranks before this one. On rank 0, `out` keeps its value.
  template <input_data In, output_data Out, detail::reduction_for<In> Op>
    requires detail::same_elements<In, Out>
  task<> exclusive_scan(In&& in, Out&& out, Op&& op, location where = location::current()) const {
    return scan_bytes(false, input_of<In>(in), detail::output_bytes(out), combiner_of<In, Op>(op),
                      where);
  }

  /// Yields a communicator of the same ranks, whose messages never meet those of another.
  task<comm> dup(location where = location::current()) const;

  /// Yields such a communicator of the ranks that gave the same `color`, ordered by `key` and then
  /// by their ranks here. A rank that gives `std::nullopt` joins none, and gets an empty handle.
  task<comm> split(std::optional<int> color, int key = 0,
                   location where = location::current()) const;

  /// Yields such a communicator of the ranks that have neither died nor left, in their order here.
  /// Each of those must call it, and all get the same members. One that dies during the call may be
  /// among them.
  ///
  /// Calls of `shrink` pair up only with each other, so it does not matter how many collectives
  /// each rank had started. A peer that is gone does not fail it; cancelling is as for the others.
  task<comm> shrink(location where = location::current()) const;

 private:
  using input = detail::input;
  using output = std::span<std::byte>;
  using element_type = detail::element_type;
  using combiner = detail::combiner;
  using any_counts = std::optional<detail::element_counts>;

  template <class Data>
  static constexpr element_type type_of = element_type::of<detail::element_of<Data>>();

  template <class In>
  static input input_of(In& in) {
    return input::from(std::forward<In>(in));
  }

  template <class Data, class Op>
  static combiner combiner_of(Op& op) {
    return combiner::from<detail::element_of<Data>>(std::forward<Op>(op));
  }

  template <class Data>
  static any_counts counted(count_list counts) noexcept {
    return detail::element_counts{counts, sizeof(detail::element_of<Data>)};
  }

  task<> broadcast_bytes(int root, output data, element_type type, location where) const;
  task<> gather_bytes(int root, input in, output out, const any_counts& counts, element_type type,
                      location where) const;
  task<> allgather_bytes(input in, output out, const any_counts& counts, element_type type,
                         location where) const;
  task<> scatter_bytes(int root, input in, const any_counts& counts, output out, element_type type,
                       location where) const;
  task<> alltoall_bytes(input in, const any_counts& in_counts, output out,
                        const any_counts& out_counts, element_type type, location where) const;
  task<> reduce_bytes(int root, input in, output out, combiner op, location where) const;
  task<> allreduce_bytes(input in, output out, combiner op, location where) const;
  task<> scan_bytes(bool inclusive, input in, output out, combiner op, location where) const;
};

}  // namespace cofab
