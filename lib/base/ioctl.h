// ioctl(2) with one error per request, and its argument's size checked at compile time.
#pragma once

#include <sys/ioctl.h>

#include <cstdint>
#include <type_traits>

#include "base/status.h"

// IOCTL(fd, KVM_SET_REGS, &regs) gives the call's result, or an error that names the request.
#define IOCTL(fd, request, ...) ::kvmcore::Ioctl<request>(fd, #request __VA_OPT__(, ) __VA_ARGS__)

namespace kvmcore {

template <uint64_t kRequest, typename Argument = uint64_t>
absl::StatusOr<int> Ioctl(int fd, const char* name, Argument argument = {}) {
  if constexpr (std::is_pointer_v<Argument>) {
    static_assert(sizeof(*argument) == _IOC_SIZE(kRequest), "not this request's argument");
  }
  const int result = TEMP_FAILURE_RETRY(ioctl(fd, kRequest, argument));
  if (result < 0) return ErrnoError("{} failed", name);
  return result;
}

}  // namespace kvmcore
