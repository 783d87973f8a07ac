#pragma once

#include <cstddef>

/// What has gone through `operator new`, in a program that links heap.cpp.
namespace cofab::test::heap {

std::size_t allocations();

/// Starts a measurement, which `peak_growth` reads.
void mark();

/// The most bytes in use since `mark`, beyond those that were in use then.
std::size_t peak_growth();

}  // namespace cofab::test::heap
