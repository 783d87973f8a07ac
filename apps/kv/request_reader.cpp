#include "request_reader.hpp"

#include "buffers.hpp"
#include "inline_request.hpp"
#include "resp.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <utility>

namespace kv {
namespace {

/// One read makes one batch, so this also bounds the number of requests in a batch.
constexpr std::size_t read_size = 16 * 1024;

/// A type, twenty digits and a line end.
constexpr std::size_t longest_header = 23;

}  // namespace

std::span<char> request_reader::space() {
  if (start_ != 0) {
    std::ranges::copy(input(), buffer_.begin());
    end_ -= std::exchange(start_, 0);
  }
  if (end_ == 0 && buffer_.capacity() > idle_buffer_bytes) {
    recycle(buffer_);
  }
  buffer_.resize(std::max(buffer_.size(), end_ + read_size));
  return {buffer_.data() + end_, read_size};
}

std::optional<request> request_reader::next() {
  recycle(words_);
  recycle(inline_words_);
  // Blank lines and empty arrays get no reply.
  while (words_.empty()) {
    const bool whole = input().starts_with('*') ? read_array() : read_inline();
    check_size(whole ? parsed_ : input().size());
    if (!whole) {
      return std::nullopt;
    }
    start_ += std::exchange(parsed_, 0);
  }
  return words_;
}

bool request_reader::read_inline() {
  const std::size_t length = input().find('\n', parsed_);
  if (length == std::string_view::npos) {
    parsed_ = input().size();
    return false;
  }
  parsed_ = length + 1;
  inline_words_ = split_inline_request(input().substr(0, length));
  words_.assign(inline_words_.begin(), inline_words_.end());
  return true;
}

bool request_reader::read_array() {
  if (!array_size_) {
    array_size_ = read_header('*');
  }
  if (!array_size_) {
    return false;
  }
  while (slices_.size() < *array_size_) {
    if (!read_string()) {
      return false;
    }
  }
  for (const slice word : slices_) {
    words_.push_back(input().substr(word.offset, word.size));
  }
  recycle(slices_);
  array_size_.reset();
  return true;
}

bool request_reader::read_string() {
  if (!string_size_) {
    string_size_ = read_header('$');
  }
  if (!string_size_ || input().size() < parsed_ + *string_size_ + resp::line_end.size()) {
    return false;
  }
  if (!input().substr(parsed_ + *string_size_).starts_with(resp::line_end)) {
    throw resp::protocol_error("a string is longer than announced");
  }
  slices_.push_back({.offset = parsed_, .size = *string_size_});
  parsed_ += *string_size_ + resp::line_end.size();
  string_size_.reset();
  return true;
}

/// Reads a line such as "$5\r\n".
std::optional<std::size_t> request_reader::read_header(char type) {
  const std::string_view text = input().substr(parsed_, longest_header);
  if (!text.empty() && text.front() != type) {
    throw resp::protocol_error(fmt::format("expected '{}', got '{}'", type, text.front()));
  }
  if (text.size() < longest_header && text.find('\n') == std::string_view::npos) {
    return std::nullopt;
  }
  std::size_t number = 0;
  const auto [stop, failure] = std::from_chars(text.data() + 1, text.data() + text.size(), number);
  const auto length = static_cast<std::size_t>(stop - text.data());
  if (failure != std::errc{} || !text.substr(length).starts_with(resp::line_end)) {
    throw resp::protocol_error("invalid length");
  }
  check_size(number);
  parsed_ += length + resp::line_end.size();
  return number;
}

void request_reader::check_size(std::size_t bytes) const {
  if (bytes > max_request_) {
    throw resp::protocol_error(fmt::format("a request is limited to {} bytes", max_request_));
  }
}

}  // namespace kv
