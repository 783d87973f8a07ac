#include "fabric/connect/session.hpp"

namespace cofab::fabric {

namespace {

using namespace std::chrono_literals;

failure lack_of_link() {
  return {
      errc::peer_failed,
      "shook hands, but libfabric did not connect within peer_timeout; a firewall or NAT may be "
      "in the way"};
}

}  // namespace

session::session(reactor& events, link_events& listener, handshake& done, wording words)
    : events_(events),
      listener_(listener),
      peer_(done.own_terms().peer),
      words_(words),
      channel_(done.take_channel()),
      link_(done.take_link()) {}

void session::start() {
  channel_->on_ready([this] { read_notes(); });
  link_->activate();
  read_notes();
}

void session::read_notes() {
  while (const auto next = channel_->peek<note>()) {
    std::vector<unique_fd> descriptors = channel_->consume();
    if (next->what == note::kind::goodbye) {
      goodbye_ = next;
    } else if (next->what == note::kind::memory) {
      descriptors.resize(1);
      listener_.on_shared(peer_, next->label, descriptors.front());
    } else if (next->what == note::kind::gave_up) {
      given_up_ = true;
    } else if (next->what == note::kind::no_link) {
      never_linked_ = true;
    }
  }
  if (channel_->closed()) {
    channel_->mute();
  }
  if (goodbye_ || bad_news_ || channel_->closed() || (hanging_up_ && link_->safe_to_close())) {
    try_to_close();
  }
}

void session::read_notes_after(std::chrono::nanoseconds delay) {
  timer_ = events_.after(delay, [this] { read_notes(); });
}

void session::abort(failure why) noexcept {
  if (link_ && !bad_news_) {
    bad_news_ = std::move(why);
    read_notes_after({});
  }
}

void session::expect_link_within(std::chrono::nanoseconds patience, int ticks_left) {
  if (!link_ || link_->is_up()) {
    return;
  }
  if (ticks_left == 0) {
    channel_->send(bytes_of(note{note::kind::no_link}));
    abort(lack_of_link());
    return;
  }
  opening_timer_ = events_.after(patience / ticks_of_patience, [this, patience, ticks_left] {
    expect_link_within(patience, ticks_left - 1);
  });
}

// A peer that is hanging up may still answer what arrives, so more can follow its goodbye.
bool session::has_everything() const noexcept {
  return goodbye_ &&
         (goodbye_->has_count == 0 ||
          static_cast<std::int32_t>(link_->frames_received() - goodbye_->frame_count) >= 0);
}

void session::try_to_close() {
  if (channel_->fell_silent() || (!goodbye_ && !channel_->closed())) {
    link_->sever(channel_->fell_silent());
  }
  // A peer that leaves in good order stays until its last frames are here.
  const bool more_to_come = goodbye_ && !has_everything() && !bad_news_ && !channel_->closed();
  if (more_to_come || !link_->wind_down(has_everything() || hanging_up_)) {
    read_notes_after(200us);
  } else if (has_everything()) {
    link_->count_as_left(goodbye_->frames_received);
    go_down({errc::peer_closed, words_.in_good_order});
  } else if (given_up_) {
    go_down({errc::peer_failed, "gave up on this rank, which was not ready to receive"});
  } else if (never_linked_) {
    go_down(lack_of_link());
  } else if (bad_news_ && !channel_->closed()) {
    if (bad_news_->code == errc::receiver_not_ready) {
      channel_->send(bytes_of(note{note::kind::gave_up}));
    }
    go_down(*bad_news_);
  } else if (channel_->fell_silent()) {
    go_down(silence_on(*channel_));
  } else if (hanging_up_) {
    go_down({errc::peer_closed, "has been disconnected"});
  } else {
    go_down({errc::peer_failed, words_.abruptly});
  }
}

void session::go_down(failure why) {
  listener_.on_down(peer_, std::move(why));
  timer_.reset();
  link_.reset();
  channel_.reset();
}

void session::say_goodbye() noexcept {
  if (link_ && !std::exchange(said_goodbye_, true)) {
    channel_->send(bytes_of(note{note::kind::goodbye, link_->safe_to_close() ? 0U : 1U,
                                 link_->frames_sent(), link_->frames_received()}));
  }
}

void session::hang_up() noexcept {
  if (link_ && !std::exchange(hanging_up_, true)) {
    say_goodbye();
    read_notes_after({});
  }
}

bool session::safe_to_close() const noexcept {
  return !link_ || goodbye_ || channel_->closed() || link_->safe_to_close();
}

}  // namespace cofab::fabric
