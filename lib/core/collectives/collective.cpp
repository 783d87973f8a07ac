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
      return "found that its arguments are wrong, or differ from another rank's";
    case errc::receiver_not_ready:
      return "had no room for a message in time";
    case errc::epoch_aborted:
      return "has aborted its epoch";
    case errc::limit_exceeded:
      return "ran out of memory or communicators";
    case errc::exception:
      return "got an exception from the operator";
    default:
      return "cannot take part";
  }
}

}  // namespace

task<> collective::confirm() const {
  const opening plan(rank(), size());
  for (std::size_t index = 0; index < plan.steps(); ++index) {
    const meeting step = plan[index];
    co_await exchange(step.to(), {}, step.from(), {});
  }
}

void collective::trace(bool beginning) const noexcept {
  const worker& here = *current_worker();
  here.tracing()->record(here, {beginning ? trace_event::shape::begin : trace_event::shape::end,
                                "collective", call_.name, trace_id(this), call_.where});
}

void collective::throw_foreign() const {
  throw error(
      errc::invalid_argument,
      fmt::format("{}: the communicator is empty, or belongs to another runtime", name_of(ours_)));
}

void collective::refuse(std::string mistake) {
  mistake_ = std::move(mistake);
  throw error(errc::invalid_argument, mistake_, comm_->rank);
}

void collective::refuse_signature(std::size_t other_rank, signature theirs) {
  const std::string our_call = describe(ours_);
  const std::string their_call = describe(theirs);
  refuse(our_call == their_call
             ? fmt::format("ranks {} and {} give different counts", rank(), other_rank)
             : fmt::format("rank {} started {}, but rank {} started {}", rank(), our_call,
                           other_rank, their_call));
}

void collective::refuse_root(int root) {
  refuse(
      fmt::format("the root is {}, but a communicator of size {} has no such rank", root, size()));
}

void collective::refuse_size(const char* buffer, std::size_t given, std::size_t needed) {
  refuse(fmt::format("the {} of rank {} has {} bytes, but must have {}", buffer, rank(), given,
                     needed));
}

void collective::abandon() const {
  worker& here = *current_worker();
  const auto tell_others = [&](abandonment why) {
    return engine::of(here).abandon(*comm_, sequence_.value, why, here);
  };
  if (in_operator_) {
    tell_others({errc::exception, comm_->rank});
    throw;
  }
  abandonment why{errc::limit_exceeded, comm_->rank};
  try {
    throw;
  } catch (const error& cause) {
    why.code = errc_of(cause);
    if (why.code != errc::cancelled && cause.peer() >= 0) {
      why.culprit = cause.peer();
    }
  } catch (const std::bad_alloc&) {
    why.code = errc::limit_exceeded;
  }
  why = tell_others(why);
  if (why.culprit < 0 || why.culprit >= comm_->size) {
    why.culprit = -1;  // It came from a faulty peer, and programs use it as an index.
  }
  if (!mistake_.empty()) {
    throw error(errc::invalid_argument, fmt::format("{}: {}", name_of(ours_), mistake_),
                comm_->rank);
  }
  throw error(why.code,
              fmt::format("{}: rank {} {}", name_of(ours_), why.culprit, fate_for(why.code)),
              why.culprit);
}

}  // namespace cofab::detail
