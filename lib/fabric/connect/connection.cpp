#include "fabric/connect/connection.hpp"

#include "fabric/connect/whereabouts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

namespace cofab::fabric {

using namespace std::chrono_literals;

void connection::open() noexcept {
  wanted_ = true;
  if (!settled() && !dialling_ && !incoming_) {
    dialling_ = true;
    context_.addresses.look_up(peer_);
  }
}

void connection::on_directory_entry(directory::entry found) {
  if (settled()) {
    return;
  }
  if (auto* address = std::get_if<std::string>(&found)) {
    dial(*address);
  } else {
    bad_news_ = std::get<failure>(std::move(found));
    dialling_ = false;
    proceed();
  }
}

void connection::dial(const std::string& address) try {
  const auto place = whereabouts::parse(address);
  if (incoming_) {
    dialling_ = false;
    proceed();
  } else if (!place) {
    go_down({errc::handshake_refused, "has published an address that this version cannot read"});
  } else if (place->is_on_this_host()) {
    dial_locally(place->socket_name);
  } else {
    tcp_dial_ = std::make_unique<tcp_dial>(
        context_.events, place->addresses_worth_trying(), context_.patience,
        [this](tcp_dial::outcome dialled) { on_dialled(std::move(dialled)); });
  }
} catch (const error& cause) {
  go_down(failure_from(cause));
}

void connection::dial_locally(const std::string& socket_name) {
  tried_ = " at the Unix socket @" + socket_name;
  if (unique_fd socket = connect_locally(socket_name, SOCK_STREAM | SOCK_NONBLOCK)) {
    say_hello(std::move(socket));
  } else if (errno == ECONNREFUSED) {
    on_refused();
  } else if (errno == EAGAIN) {
    retry_later();
  } else {
    throw_system_error("connecting a Unix socket");
  }
}

void connection::on_dialled(tcp_dial::outcome dialled) try {
  tcp_dial_.reset();
  tried_ = " at " + dialled.account;
  if (incoming_) {
    dialling_ = false;
    proceed();
  } else if (dialled.socket) {
    say_hello(std::move(dialled.socket));
    tried_ = outgoing_->side_channel().location();
  } else if (dialled.refused) {
    on_refused();
  } else {
    go_down({errc::peer_failed, "cannot be reached" + tried_});
  }
} catch (const error& cause) {
  go_down(failure_from(cause));
}

void connection::say_hello(unique_fd socket) {
  outgoing_ = std::make_unique<handshake>(context_.self, context_.events, std::move(socket), peer_,
                                          context_.addresses.secret_of(peer_));
  follow(outgoing_);
}

// A rank listens before it publishes, so it is gone. Some directories will soon say how.
void connection::on_refused() {
  if (context_.addresses.tracks_departures()) {
    retry_later();
  } else {
    on_directory_entry(
        failure{errc::peer_closed, "has left the job, or has ended: nothing listens" + tried_});
  }
}

void connection::retry_later() {
  const auto now = clock::now();
  first_failed_dial_ = first_failed_dial_.value_or(now);
  const std::chrono::nanoseconds tried_for = now - *first_failed_dial_;
  if (tried_for > context_.patience) {
    on_directory_entry(failure{errc::peer_failed, "does not answer" + tried_});
    return;
  }
  timer_ = context_.events.after(std::clamp<std::chrono::nanoseconds>(tried_for, 200us, 100ms),
                                 [this] { context_.addresses.look_up(peer_); });
}

void connection::on_greeted(std::unique_ptr<handshake> incoming) {
  if (!settled()) {
    incoming_ = std::move(incoming);
    follow(incoming_);
    proceed();
  }
}

void connection::follow(std::unique_ptr<handshake>& attempt) {
  attempt->side_channel().on_ready([this, &attempt] { on_outcome(attempt, attempt->advance()); });
}

void connection::on_outcome(std::unique_ptr<handshake>& attempt, handshake::outcome outcome) {
  if (outcome == handshake::outcome::established) {
    establish(*attempt);
  } else if (outcome == handshake::outcome::refused) {
    go_down(attempt->refusal());
  } else if (outcome == handshake::outcome::interrupted) {
    attempt.reset();
    if (&attempt == &outgoing_) {
      retry_later();
    }
    proceed();
  }
}

void connection::proceed() {
  if (settled()) {
    return;
  }
  if (incoming_) {
    const bool our_call_wins = outgoing_ && context_.self.rank < peer_;
    if (!incoming_->answered() && !our_call_wins) {
      on_outcome(incoming_, incoming_->answer());
    }
  } else if (bad_news_) {
    go_down(*bad_news_);
  } else if (wanted_) {
    open();
  }
}

void connection::establish(handshake& attempt) {
  channel_ = attempt.take_channel();
  link_ = attempt.take_link();
  tcp_dial_.reset();
  outgoing_.reset();
  incoming_.reset();
  timer_.reset();
  bad_news_.reset();
  channel_->on_ready([this] { read_notes(); });
  link_->activate();
  read_notes();
}

void connection::read_notes() {
  while (const auto next = channel_->peek<note>()) {
    std::vector<unique_fd> descriptors = channel_->consume();
    if (next->what == note::kind::goodbye) {
      goodbye_ = next;
    } else if (next->what == note::kind::memory) {
      descriptors.resize(1);
      context_.listener.on_shared(peer_, next->label, descriptors.front());
    } else if (next->what == note::kind::gave_up) {
      given_up_ = true;
    }
  }
  if (channel_->closed()) {
    channel_->mute();
  }
  if (goodbye_ || bad_news_ || channel_->closed()) {
    try_to_close();
  }
}

void connection::abort(failure why) noexcept {
  if (link_ && !bad_news_) {
    bad_news_ = std::move(why);
    timer_ = context_.events.after({}, [this] { read_notes(); });
  }
}

void connection::try_to_close() {
  const auto has_everything = [this] {
    return goodbye_ &&
           (goodbye_->has_count == 0 || goodbye_->frame_count == link_->frames_received());
  };
  // A peer that leaves in good order stays until its last frames are here.
  const bool more_to_come = !has_everything() && !bad_news_ && !channel_->closed();
  if (more_to_come || !link_->wind_down(has_everything())) {
    timer_ = context_.events.after(200us, [this] { read_notes(); });
  } else if (has_everything()) {
    link_->count_as_left(goodbye_->frames_received);
    go_down({errc::peer_closed, "has left the job"});
  } else if (given_up_) {
    go_down({errc::peer_failed, "gave up on this rank, which was not ready to receive"});
  } else if (bad_news_ && !channel_->closed()) {
    if (bad_news_->code == errc::receiver_not_ready) {
      channel_->send(bytes_of(note{note::kind::gave_up}));
    }
    go_down(*bad_news_);
  } else if (channel_->fell_silent()) {
    go_down(silence_on(*channel_));
  } else {
    go_down({errc::peer_failed, "ended without leaving the job"});
  }
}

void connection::go_down(failure why) {
  down_ = true;
  context_.listener.on_down(peer_, std::move(why));
  timer_.reset();
  tcp_dial_.reset();
  outgoing_.reset();
  incoming_.reset();
  link_.reset();
  channel_.reset();
}

void connection::say_goodbye() noexcept {
  if (link_) {
    channel_->send(bytes_of(note{note::kind::goodbye, link_->safe_to_close() ? 0U : 1U,
                                 link_->frames_sent(), link_->frames_received()}));
    return;
  }
  if (incoming_) {
    incoming_->say_goodbye();
  }
  if (!down_) {
    go_down({errc::peer_closed, "was not reached before this rank left"});
  }
}

bool connection::safe_to_close() const noexcept {
  return !link_ || goodbye_ || channel_->closed() || link_->safe_to_close();
}

}  // namespace cofab::fabric
