#pragma once

#include <cofab/as_result.hpp>
#include <cofab/comm.hpp>
#include <cofab/error.hpp>
#include <cofab/options.hpp>
#include <cofab/result.hpp>
#include <cofab/runtime.hpp>
#include <cofab/sleep.hpp>
#include <cofab/task.hpp>
#include <cofab/when_all.hpp>
