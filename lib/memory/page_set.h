// One tracker's dirty pages.
#pragma once

#include <cstdint>

#include <boost/icl/interval_set.hpp>

namespace kvmcore {

// Runs of guest addresses. Unlike a bitmap for each slot, they outlive the slots.
struct PageSet
    : boost::icl::interval_set<uint64_t, std::less, boost::icl::right_open_interval<uint64_t>> {};

}  // namespace kvmcore
