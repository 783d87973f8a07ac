#include "core/inspect/trace_file.hpp"

#include "core/inspect/json.hpp"
#include "sched/executor.hpp"

#include <cofab/error.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/resource.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <thread>
#include <utility>

namespace cofab::detail {
namespace {

constexpr std::size_t buffered_events = 2048;

/// Kept free for the last lines.
constexpr std::size_t closing_room = 512;

/// Threads are numbered across the job, and Perfetto keeps 0 for the idle one.
constexpr std::size_t threads_per_rank = 1024;

std::string microseconds(duration time) {
  return fmt::format("{}.{:03}", time.count() / 1000, time.count() % 1000);
}

/// Drops the result type and template arguments from the name of a coroutine.
std::string_view without_types(std::string_view function) {
  function = function.substr(0, function.find(" ["));
  if (!function.starts_with("cofab::task<") && !function.starts_with("task<")) {
    return function;
  }
  int depth = 0;
  for (std::size_t index = 0; index < function.size(); ++index) {
    depth += function[index] == '<' ? 1 : function[index] == '>' ? -1 : 0;
    if (depth == 0 && function[index] == ' ') {
      return function.substr(index + 1);
    }
  }
  return function;
}

std::string name_of_host() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

struct open_traces {
  /// It is never destroyed, since a static runtime may outlive it.
  static open_traces& of_process() {
    static auto* const all = new open_traces;
    return *all;
  }

  std::mutex mutex;
  std::vector<trace_file*> files;
};

/// Gives up after a while: after a `fork`, or in a signal handler, the holder may never go on.
std::unique_lock<std::mutex> lock_if_possible(std::mutex& mutex) {
  std::unique_lock lock(mutex, std::defer_lock);
  for (int tries = 0; tries < 200 && !lock.try_lock(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return lock;
}

}  // namespace

trace_file::trace_file(const options& valid, std::uint64_t job, int rank, const driver& clock)
    : clock_(clock),
      path_(std::filesystem::path(valid.trace) / fmt::format("rank-{}.json", rank)),
      rank_(rank),
      process_(static_cast<std::size_t>(rank) * threads_per_rank + 1),
      room_(static_cast<std::size_t>(valid.trace_limit) << 20) {
  std::error_code problem;
  std::filesystem::create_directories(valid.trace, problem);
  file_ = fabric::unique_fd(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file_) {
    throw error(errc::invalid_argument,
                fmt::format("options.trace (COFAB_TRACE): cannot write {}: {}", path_,
                            problem ? problem.message() : std::generic_category().message(errno)));
  }
  // Beyond this limit, a write would raise SIGXFSZ.
  if (rlimit files{}; getrlimit(RLIMIT_FSIZE, &files) == 0) {
    room_ = std::min<std::size_t>(room_, files.rlim_cur);
  }
  entries_.reserve(buffered_events + 2);

  const duration calendar = std::chrono::system_clock::now().time_since_epoch();
  text_ = fmt::format(R"([
{{"ph":"M","name":"cofab","pid":{0},"args":{{"job":"{1:016x}","rank":{2},"host":{3},"started":{4},"clock_offset":{5}}}}},
{{"ph":"M","name":"process_name","pid":{0},"args":{{"name":"rank {2}"}}}},
)",
                      process_, job, rank, json_string(name_of_host()), calendar.count(),
                      (calendar - clock.now()).count());
  for (std::size_t number = 0; number < static_cast<std::size_t>(valid.workers); ++number) {
    text_ += fmt::format(
        R"({{"ph":"M","name":"thread_name","pid":{},"tid":{},"args":{{"name":"worker {}"}}}},)"
        "\n",
        process_, process_ + number, number);
  }
  write_text();

  [[maybe_unused]] static const int registered = std::atexit(write_all_at_exit);
  open_traces& all = open_traces::of_process();
  const std::scoped_lock lock(all.mutex);
  all.files.push_back(this);
}

void trace_file::write_all_at_exit() noexcept {
  open_traces& all = open_traces::of_process();
  if (const auto listed = lock_if_possible(all.mutex)) {
    for (trace_file* const each : all.files) {
      if (each->writer_ != getpid()) {
        continue;
      }
      if (const auto lock = lock_if_possible(each->mutex_)) {
        each->write_entries();
      }
    }
  }
}

trace_file::~trace_file() {
  {
    open_traces& all = open_traces::of_process();
    const std::scoped_lock lock(all.mutex);
    std::erase(all.files, this);
  }
  write_entries();
  text_ =
      fmt::format(R"({{"ph":"M","name":"process_sort_index","pid":{},"args":{{"sort_index":{}}}}})"
                  "\n]\n",
                  process_, rank_);
  write_text();
}

void trace_file::record(const worker& here, const trace_event& event) noexcept {
  const std::scoped_lock lock(mutex_);
  if (ended_) {
    return;
  }
  entries_.push_back({event, here.owner().number_of(here)});
  if (!event.time) {
    entries_.back().event.time = clock_.now();
  }
  if (entries_.size() >= buffered_events) {
    empty_buffer(here);
  }
}

void trace_file::flush(const worker&) noexcept {
  const std::scoped_lock lock(mutex_);
  write_entries();
}

/// This takes long enough to be mistaken for something else, so the trace shows it.
void trace_file::empty_buffer(const worker& here) {
  const std::size_t number = here.owner().number_of(here);
  const duration start = clock_.now();
  write_entries();
  entries_.push_back({{.what = trace_event::shape::enter,
                       .category = "worker",
                       .name = "writing the trace",
                       .time = start},
                      number});
  entries_.push_back({{.what = trace_event::shape::leave, .time = clock_.now()}, number});
}

void trace_file::write_entries() {
  for (const entry& each : entries_) {
    if (ended_) {
      break;
    }
    const std::size_t before = text_.size();
    append(each);
    if (text_.size() + closing_room > room_) {
      ended_ = true;
      text_.resize(before);
      text_ += fmt::format(
          R"({{"ph":"i","s":"p","name":"the trace has reached its limit","pid":{0},"tid":{0},"ts":{1}}},)"
          "\n",
          process_, microseconds(*each.event.time));
    }
  }
  entries_.clear();
  write_text();
}

void trace_file::append(const entry& next) {
  using enum trace_event::shape;
  const trace_event& event = next.event;
  const auto out = std::back_inserter(text_);
  fmt::format_to(out, R"({{"ph":"{}","pid":{},"tid":{},"ts":{})",
                 "BEbeXX"[static_cast<std::size_t>(event.what)], process_,
                 process_ + next.worker_number, microseconds(*event.time));
  if (event.what >= departure) {
    fmt::format_to(out, R"(,"cat":"message","name":"{}","dur":0,"bind_id":"{:#x}","flow_{}":true)",
                   event.what == departure ? "sent" : "received", event.id,
                   event.what == departure ? "out" : "in");
  } else if (event.what != leave) {
    fmt::format_to(out, R"(,"cat":"{}","name":{})", event.category,
                   quoted(event.category == "task" ? without_types(event.name) : event.name));
  }
  if (event.what == begin || event.what == end) {
    fmt::format_to(out, R"(,"id2":{{"local":"{:#x}"}})", event.id);
  }
  append_details(event);
  text_ += "},\n";
}

void trace_file::append_details(const trace_event& event) {
  using enum trace_event::shape;
  bool any = false;
  const auto add = [&](std::string_view name, const auto& value) {
    fmt::format_to(std::back_inserter(text_), R"({}"{}":{})",
                   std::exchange(any, true) ? "," : R"(,"args":{)", name, value);
  };
  if (event.what >= departure) {
    add("by", quoted(event.name));
  }
  if (event.what == enter && event.id != 0) {
    add("task", fmt::format(R"("{:#x}")", event.id));
  }
  if (event.peer >= 0 && event.what != end) {
    add(event.what == departure ? "to" : event.what == arrival ? "from" : "peer", event.peer);
  }
  if (event.tag) {
    add("tag", *event.tag);
  }
  if (event.bytes) {
    add("bytes", *event.bytes);
  }
  if (event.where.line() != 0 && event.what != end) {
    add("file", quoted(event.where.file_name()));
    add("line", event.where.line());
  }
  if (event.failure != 0) {
    add("error", json_string(make_error_code(static_cast<errc>(event.failure)).message()));
  }
  text_ += any ? "}" : "";
}

const std::string& trace_file::quoted(std::string_view text) {
  std::string& known = quoted_[text.data()];
  if (known.empty()) {
    known = json_string(text);
  }
  return known;
}

void trace_file::write_text() noexcept {
  std::string_view rest = text_;
  while (file_ && !rest.empty()) {
    errno = EFBIG;
    const ssize_t size = rest.size() <= room_
                             ? TEMP_FAILURE_RETRY(write(file_.get(), rest.data(), rest.size()))
                             : -1;
    if (size <= 0) {
      std::fputs(fmt::format("cofab: the trace in {} ends early: {}\n", path_,
                             std::generic_category().message(errno))
                     .c_str(),
                 stderr);
      ended_ = true;
      file_ = {};
      break;
    }
    rest.remove_prefix(static_cast<std::size_t>(size));
    room_ -= static_cast<std::size_t>(size);
  }
  text_.clear();
}

}  // namespace cofab::detail
