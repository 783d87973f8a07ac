#include "core/collectives/collective.hpp"

#include "core/engine/engine.hpp"

#include <fmt/core.h>

namespace cofab::detail {
namespace {

std::string_view fate_for(errc code) noexcept {
  switch (code) {
    case errc::cancelled:
      return "cancelled it";
    case errc::peer_closed:
      return "has left the job";
    case errc::peer_failed:
      return "has failed";
    case errc::invalid_argument:
      return "found that the ranks disagree on the collective or its size";
    default:
      return "cannot take part";
  }
}

}  // namespace

std::string_view name_of(collective_kind kind) noexcept {
  switch (kind) {
    case collective_kind::barrier:
      return "barrier";
    case collective_kind::allgather:
      return "allgather";
    case collective_kind::dup:
      return "dup";
  }
  return "an unknown collective";
}

collective::collective(std::shared_ptr<comm_state> comm, collective_kind kind,
                       std::source_location where)
    : comm_(std::move(comm)), kind_(kind), where_(where), sequence_(comm_->collectives_started++) {
  if (comm_->home != &current_worker()->owner()) {
    throw error(
        errc::invalid_argument,
        fmt::format("{}: the communicator is empty, or belongs to another runtime", name_of(kind)));
  }
}

collective_send collective::send(std::size_t to, std::span<const std::byte> data) const noexcept {
  return {send_op(message_op::kind::send, *comm_, static_cast<int>(to % size()), sequence_,
                  internal_context, {data, nullptr}, where_),
          comm_->context | internal_context};
}

recv_op collective::recv(std::size_t from, std::span<std::byte> data) const noexcept {
  return {message_op::kind::recv,
          comm_,
          static_cast<int>(from % size()),
          sequence_,
          internal_context,
          data,
          where_};
}

recv_message_op collective::recv(std::size_t from) const noexcept {
  return {message_op::kind::recv_message,
          comm_,
          static_cast<int>(from % size()),
          sequence_,
          internal_context,
          {},
          where_};
}

void collective::refuse(std::string mistake) {
  mistake_ = std::move(mistake);
  throw error(errc::invalid_argument, mistake_, comm_->rank);
}

void collective::abandon() const {
  abandonment why{errc::limit_exceeded, comm_->rank};
  try {
    throw;
  } catch (const error& cause) {
    why.code = static_cast<errc>(cause.code().value());
    why.culprit = why.code == errc::cancelled ? comm_->rank : cause.peer();
  } catch (const std::bad_alloc&) {
    why.code = errc::limit_exceeded;
  }
  worker& here = *current_worker();
  why = engine::of(here).abandon(*comm_, sequence_.value, why, here);
  throw error(why.code,
              mistake_.empty()
                  ? fmt::format("{}: rank {} {}", name_of(kind_), why.culprit, fate_for(why.code))
                  : fmt::format("{}: {}", name_of(kind_), mistake_),
              why.culprit);
}

}  // namespace cofab::detail
