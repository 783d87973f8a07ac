#include "output_relay.hpp"

#include <fmt/format.h>
#include <sys/eventfd.h>

#include <atomic>
#include <thread>

#include "line_merger.hpp"

namespace cofab::command {
namespace {

/// The sources' labels, and an empty one for the launcher's own last words.
std::vector<std::string> labels_of(const std::vector<output_source>& sources) {
  std::vector<std::string> labels(sources.size() + 1);
  std::ranges::transform(sources, labels.begin(), &output_source::label);
  return labels;
}

/// Returns 0 or an `errno`.
int write_all(int destination, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(destination, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno == EAGAIN) {  // Another program made the stream non-blocking.
      pollfd writable{destination, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

}  // namespace

class output_relay::state {
 public:
  state(int destination, std::vector<output_source> sources, int news)
      : destination_(destination),
        sources_(std::move(sources)),
        merger_(labels_of(sources_), [this](std::string_view bytes) { write(bytes); }),
        news_(checked(::fcntl(news, F_DUPFD_CLOEXEC, 0), "cannot copy a descriptor")),
        wake_(checked(::eventfd(0, EFD_CLOEXEC), "eventfd")) {
    for (const output_source& source : sources_) {
      checked(::fcntl(source.pipe.get(), F_SETFL, O_NONBLOCK), "fcntl");
    }
  }

  void run() {
    while (!finishing_) {
      copy_when_ready();
    }
    drain();
    merger_.add(sources_.size(), last_words_);
    finished_ = true;
    ::eventfd_write(news_.get(), 1);
  }

  void finish(std::string last_words) {
    last_words_ = std::move(last_words);
    finishing_ = true;
    ::eventfd_write(wake_.get(), 1);
  }

  [[nodiscard]] bool finished() const noexcept { return finished_; }
  [[nodiscard]] int error() const noexcept { return error_; }

 private:
  [[nodiscard]] bool may_read(std::size_t source) const {
    return sources_[source].pipe.get() >= 0 && merger_.floor().value_or(source) == source;
  }

  void copy_when_ready() {
    watched_.clear();
    for (std::size_t source = 0; source < sources_.size(); ++source) {
      watched_.push_back({may_read(source) ? sources_[source].pipe.get() : -1, POLLIN, 0});
    }
    watched_.push_back({wake_.get(), POLLIN, 0});
    const auto start = clock::now();
    poll_until(watched_, merger_.deadline());
    const auto waited = merger_.floor() ? clock::now() - start : clock::duration::zero();

    // Start after the source served last, so that one with long lines cannot starve the rest.
    const std::size_t first = last_served_ + 1;
    for (std::size_t step = 0; step < sources_.size(); ++step) {
      const std::size_t source = (first + step) % sources_.size();
      if (watched_[source].revents != 0 && may_read(source)) {
        last_served_ = source;
        copy_from(source);
      }
    }
    merger_.advance(waited);
  }

  // The writers are dead, so an empty pipe has ended even if some other process still holds it.
  void drain() {
    const std::size_t first = merger_.floor().value_or(0);
    for (std::size_t step = 0; step < sources_.size(); ++step) {
      const std::size_t source = (first + step) % sources_.size();
      while (sources_[source].pipe.get() >= 0 && copy_from(source)) {
      }
      merger_.end(source);
    }
  }

  /// Returns whether there was anything to copy.
  bool copy_from(std::size_t source) {
    unique_fd& pipe = sources_[source].pipe;
    const ssize_t size = ::read(pipe.get(), buffer_.data(), buffer_.size());
    if (size > 0) {
      merger_.add(source, {buffer_.data(), static_cast<std::size_t>(size)});
    } else if (size == 0 || errno != EAGAIN) {
      pipe = {};
      merger_.end(source);
    }
    return size > 0;
  }

  void write(std::string_view bytes) {
    if (error_ != 0) {
      return;
    }
    error_ = write_all(destination_, bytes);
    if (error_ == 0) {
      return;
    }
    ::eventfd_write(news_.get(), 1);
    if (error_ != EPIPE) {  // A reader that has seen enough, such as `head`, is not news.
      write_all(STDERR_FILENO, fmt::format("cofab: cannot write the job's output: {}\n",
                                           std::generic_category().message(error_)));
    }
  }

  int destination_;
  std::vector<output_source> sources_;
  line_merger merger_;
  unique_fd news_;
  unique_fd wake_;
  std::vector<pollfd> watched_;
  std::array<char, 65536> buffer_;
  std::size_t last_served_ = 0;
  std::string last_words_;  // Published by `finishing_`.
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> finished_ = false;
  std::atomic<int> error_ = 0;
};

output_relay::output_relay(int destination, std::vector<output_source> sources, int news)
    : state_(std::make_shared<state>(destination, std::move(sources), news)) {
  std::thread([shared = state_] { shared->run(); }).detach();
}

void output_relay::finish(std::string last_words) { state_->finish(std::move(last_words)); }

bool output_relay::finished() const noexcept { return state_->finished(); }

int output_relay::error() const noexcept { return state_->error(); }

}  // namespace cofab::command
