#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kv {

/// Splits a line as typed into a terminal: words are separated by blanks, and may be 'quoted', or
/// "quoted with \n, \r, \t and \x00 escapes". Throws `resp::protocol_error` for a stray quote.
std::vector<std::string> split_inline_request(std::string_view line);

}  // namespace kv
