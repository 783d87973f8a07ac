#pragma once

#include <cofab/report.hpp>

#include <span>
#include <string_view>

/// The phrases that reports are made of.
namespace cofab::detail::wording {

/// "app.cpp:12". Control characters in the name are escaped, so that a terminal obeys none.
std::string place(const source_line& where);
std::string printable(std::string_view text);

/// "850 us", "12 ms", "3.5 s", "12 min".
std::string time(std::chrono::nanoseconds length);

/// "1 byte", "3 bytes".
std::string amount(std::size_t count, std::string_view noun);

/// "rank 3", or "outside peer 1" for a process that is not of a job of this size.
std::string rank(int number, int job_size);

/// "rank 3", "ranks 0-2, 5". They are sorted.
std::string ranks(std::span<const int> numbers, int job_size);

/// "tag 7", "tags 7, 8". Those after the eighth are "and more".
std::string tags(std::span<const std::uint64_t> values, std::string_view noun = "tag");

/// Nothing for the world, and else such as " on window 0.1".
std::string on(const std::string& communicator);

/// What follows "is", such as "stopped".
std::string_view doing(activity what) noexcept;

/// The whole text. One rank's own part leaves out the ranks that are absent.
std::string report(const job_report& whole, bool with_absent);

}  // namespace cofab::detail::wording
