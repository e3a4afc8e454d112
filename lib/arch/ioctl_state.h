// For state that one ioctl gets and another sets. It is saved under the first one's number.
#pragma once

#include "arch/state_items.h"
#include "base/ioctl.h"

#define SAVE_IOCTL(fd, type, what, items) \
  ::kvmcore::arch::SaveIoctl<type, KVM_GET_##what>(fd, "KVM_GET_" #what, items)
#define RESTORE_IOCTL(fd, type, what, items) \
  ::kvmcore::arch::RestoreIoctl<type, KVM_GET_##what, KVM_SET_##what>(fd, "KVM_SET_" #what, items)

namespace kvmcore::arch {

template <typename T, uint64_t kGet>
absl::Status SaveIoctl(int fd, const char* name, StateItems& items) {
  T value{};
  RETURN_IF_ERROR(Ioctl<kGet>(fd, name, &value).status());
  items.Put(kGet, value);
  return absl::OkStatus();
}

template <typename T, uint64_t kGet, uint64_t kSet>
absl::Status RestoreIoctl(int fd, const char* name, const StateItems& items) {
  ASSIGN_OR_RETURN(T value, items.Get<T>(kGet));
  return Ioctl<kSet>(fd, name, &value).status();
}

}  // namespace kvmcore::arch
