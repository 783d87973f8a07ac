#pragma once

#include "batch.hpp"
#include "request_reader.hpp"

namespace kv {

/// Adds to `work` what `words` asks for, or an error reply. Throws `resp::protocol_error` for HTTP.
void add_command(batch& work, request words);

}  // namespace kv
