#pragma once

#include <cofab/as_result.hpp>
#include <cofab/channel.hpp>
#include <cofab/comm.hpp>
#include <cofab/error.hpp>
#include <cofab/event.hpp>
#include <cofab/mutex.hpp>
#include <cofab/options.hpp>
#include <cofab/registered_buffer.hpp>
#include <cofab/result.hpp>
#include <cofab/runtime.hpp>
#include <cofab/scope.hpp>
#include <cofab/sleep.hpp>
#include <cofab/task.hpp>
#include <cofab/when_all.hpp>
#include <cofab/when_any.hpp>
#include <cofab/window.hpp>
