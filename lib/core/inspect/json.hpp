#pragma once

#include <cofab/report.hpp>

#include <string_view>

namespace cofab::detail {

/// `text` as a JSON string, with its quotes.
std::string json_string(std::string_view text);

/// A rank's answer to an inquiry.
std::string encode_answer(const rank_state& state);

/// Empty if it is cut short, or comes from another version.
std::optional<rank_state> decode_answer(std::string_view text);

}  // namespace cofab::detail
