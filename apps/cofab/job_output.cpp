#include "job_output.hpp"

#include <sys/eventfd.h>
#include <sys/stat.h>

namespace cofab::command {
namespace {

bool same_file(int one, int other) {
  struct stat first{};
  struct stat second{};
  return ::fstat(one, &first) == 0 && ::fstat(other, &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace

job_output::job_output()
    : news_(checked(::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK), "eventfd")),
      same_destination_(same_file(STDOUT_FILENO, STDERR_FILENO)) {}

job_output::rank_streams job_output::add_rank(const std::string& label) {
  pipe_ends out = open_pipe();
  pipe_ends err = open_pipe();
  // Two relays with one destination would cut into each other's lines.
  (same_destination_ ? err_sources_ : out_sources_).push_back({std::move(out.reader), label});
  err_sources_.push_back({std::move(err.reader), label});
  return {std::move(out.writer), std::move(err.writer)};
}

void job_output::start() {
  relays_.emplace_back(STDERR_FILENO, std::move(err_sources_), news_.get());
  if (!same_destination_) {
    relays_.emplace_back(STDOUT_FILENO, std::move(out_sources_), news_.get());
  }
}

void job_output::finish(const std::string& last_words) {
  for (output_relay& relay : relays_) {
    relay.finish(&relay == &relays_.front() ? last_words : "");
  }
}

void job_output::acknowledge() {
  eventfd_t ignored = 0;
  ::eventfd_read(news_.get(), &ignored);
}

bool job_output::finished() const { return std::ranges::all_of(relays_, &output_relay::finished); }

int job_output::error() const {
  const auto failed = std::ranges::find_if(relays_, &output_relay::error);
  return failed == relays_.end() ? 0 : failed->error();
}

}  // namespace cofab::command
