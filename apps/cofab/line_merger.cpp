#include "line_merger.hpp"

namespace cofab::command {
namespace {

constexpr std::size_t max_held = std::size_t{64} << 10;
constexpr std::size_t max_whole_line = std::size_t{64} << 20;
constexpr std::size_t stdio_block = 4096;
constexpr std::chrono::milliseconds prompt_delay{100};
constexpr std::chrono::seconds floor_patience{2};

}  // namespace

line_merger::line_merger(const std::vector<std::string>& labels, writer write)
    : write_(std::move(write)) {
  for (const std::string& label : labels) {
    sources_.push_back({.label = label});
  }
}

std::optional<std::size_t> line_merger::floor() const noexcept {
  const bool kept = patience_ > clock::duration::zero() && open_line_size_ < max_whole_line;
  return kept ? open_line_ : std::nullopt;
}

clock::time_point line_merger::deadline() const noexcept {
  if (floor()) {
    return clock::now() + patience_;
  }
  return std::ranges::min_element(sources_, {}, &source_state::show_at)->show_at;
}

void line_merger::advance(clock::duration waited) {
  if (floor()) {
    patience_ -= waited;  // Time lost to a slow reader is not the source's fault.
  }
  const auto now = clock::now();
  for (std::size_t source = 0; source < sources_.size() && !floor(); ++source) {
    if (sources_[source].show_at <= now) {
      show_held(source);
    }
  }
}

void line_merger::add(std::size_t source, std::string_view bytes) {
  source_state& from = sources_[source];
  const std::size_t last_newline = bytes.rfind('\n');
  const bool has_lines = last_newline != std::string_view::npos;
  // A full stdio buffer ends in mid-line. That is no prompt, and the rest may be minutes away.
  const bool cut_by_stdio = has_lines && bytes.size() % stdio_block == 0;
  if (has_lines) {
    from.held += bytes.substr(0, last_newline + 1);
    bytes.remove_prefix(last_newline + 1);
    show_held(source);
  }
  from.held += bytes;
  if (open_line_ == source || from.held.size() >= max_held) {
    show_held(source);
  } else if (!from.held.empty() && !cut_by_stdio) {
    from.show_at = std::min(from.show_at, clock::now() + prompt_delay);
  }
}

void line_merger::end(std::size_t source) {
  show_held(source);
  if (open_line_ == source) {
    patience_ = {};
  }
}

void line_merger::show_held(std::size_t source) {
  source_state& from = sources_[source];
  from.show_at = never;
  if (!from.held.empty()) {
    emit(source, std::exchange(from.held, {}));
  }
}

void line_merger::emit(std::size_t source, std::string_view bytes) {
  source_state& from = sources_[source];
  std::string text;
  if (open_line_ && open_line_ != source) {
    text += '\n';
    sources_[*open_line_].line_was_split = true;
    open_line_.reset();
  }
  while (!bytes.empty()) {
    if (!open_line_) {
      text += from.label;
      open_line_ = source;
      open_line_size_ = 0;
      // A progress bar holds the others up once, not at every update.
      patience_ = from.line_was_split ? clock::duration::zero() : floor_patience;
    }
    const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.size()) + 1);
    text += line;
    open_line_size_ += line.size();
    bytes.remove_prefix(line.size());
    if (line.ends_with('\n')) {
      open_line_.reset();
      from.line_was_split = false;
    }
  }
  write_(text);
}

}  // namespace cofab::command
