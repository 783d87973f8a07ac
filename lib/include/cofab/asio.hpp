#pragma once

/// The bridge to standalone Asio, both ways.

#include <cofab/asio/async.hpp>
#include <cofab/asio/use_task.hpp>
#include <cofab/cofab.hpp>
