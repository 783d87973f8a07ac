#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace kv {

/// A command's name, and then its arguments.
using request = std::span<const std::string_view>;

/// Cuts a client's bytes into requests. It resumes where the input ran out, so a request that
/// trickles in costs no more than one that arrives whole.
class request_reader {
 public:
  explicit request_reader(std::size_t max_request) : max_request_(max_request) {}

  /// Where to put more input. Tell `commit` how much that was.
  std::span<char> space();
  void commit(std::size_t bytes) { end_ += bytes; }

  /// The next whole request, valid until this reader is used again. Throws `resp::protocol_error`.
  std::optional<request> next();

 private:
  /// Part of the current request. Unlike a view, it survives when the buffer moves.
  struct slice {
    std::size_t offset;
    std::size_t size;
  };

  bool read_inline();
  bool read_array();
  bool read_string();
  std::optional<std::size_t> read_header(char type);
  void check_size(std::size_t bytes) const;

  /// The input from the start of the current request.
  [[nodiscard]] std::string_view input() const { return {buffer_.data() + start_, end_ - start_}; }

  std::size_t max_request_;
  std::vector<char> buffer_;
  std::size_t start_ = 0;
  std::size_t end_ = 0;

  // Progress within the current request.
  std::size_t parsed_ = 0;
  std::optional<std::size_t> array_size_;
  std::optional<std::size_t> string_size_;
  std::vector<slice> slices_;

  std::vector<std::string> inline_words_;
  std::vector<std::string_view> words_;
};

}  // namespace kv
