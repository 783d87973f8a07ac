#include "fabric/connect/connection.hpp"

#include "fabric/connect/descriptor_watch.hpp"
#include "fabric/connect/whereabouts.hpp"
#include "fabric/phrases.hpp"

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

void connection::on_directory_entry(address_book::entry found) {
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
  // If the peer is calling too, its call wins, and we must be able to take it.
  if (context_.self.rank > peer_) {
    watch_descriptors(context_.events, timer_, [this](failure why) { go_down(std::move(why)); });
  }
}

// A rank listens before it publishes, so it is gone. Some directories will soon say how. Without
// that, to count it as dead is the safe side.
void connection::on_refused() {
  if (context_.addresses.tracks_departures()) {
    retry_later();
  } else {
    on_directory_entry(
        failure{errc::peer_failed, "has left the job, or has ended: nothing listens" + tried_});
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
  session_.emplace(context_.events, context_.listener, attempt,
                   session::wording{phrases::has_left, phrases::has_died});
  session_->start();
  stop_trying();
}

void connection::go_down(failure why) {
  down_ = true;
  context_.listener.on_down(peer_, std::move(why));
  stop_trying();
}

void connection::stop_trying() noexcept {
  timer_.reset();
  tcp_dial_.reset();
  outgoing_.reset();
  incoming_.reset();
}

void connection::abort(failure why) noexcept {
  if (session_) {
    session_->abort(std::move(why));
  }
}

void connection::say_goodbye() noexcept {
  if (session_) {
    session_->say_goodbye();
    return;
  }
  if (incoming_) {
    incoming_->say_goodbye();
  }
  if (!down_) {
    go_down({errc::peer_closed, phrases::was_not_reached});
  }
}

bool connection::safe_to_close() const noexcept { return !session_ || session_->safe_to_close(); }

}  // namespace cofab::fabric
