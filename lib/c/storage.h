// The caller's `kvmcore_storage`, as each of the three things that it can be.
#pragma once

#include <atomic>
#include <memory>

#include "base/status.h"
#include "kvmcore.h"
#include "kvmcore/devices/block_store.h"
#include "kvmcore/paging/page_source.h"

namespace kvmcore::c {

class Storage final : public PageStore,
                      public BlockStore,
                      public std::enable_shared_from_this<Storage> {
 public:
  explicit Storage(const kvmcore_storage& functions) : functions_(functions) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() override {
    if (functions_.release != nullptr) functions_.release(functions_.context);
  }

  bool is_writable() const { return functions_.write != nullptr; }
  uint64_t size() const override { return functions_.size; }

  // Two machines would write over each other's pages. So it is lent to one at a time.
  absl::StatusOr<std::shared_ptr<PageStore>> LendAsSwap() {
    if (!is_writable()) return InvalidArgument("it needs a function that writes");
    if (is_swap_.exchange(true)) return InvalidArgument("another machine is using it");
    const auto give_back = [self = shared_from_this()](PageStore*) { self->is_swap_ = false; };
    return std::shared_ptr<PageStore>(static_cast<PageStore*>(this), give_back);
  }

  absl::Status Read(uint64_t offset, std::span<std::byte> bytes) override {
    return StatusOf("read",
                    functions_.read(functions_.context, offset, bytes.data(), bytes.size()));
  }
  absl::Status Write(uint64_t offset, std::span<const std::byte> bytes) override {
    if (!is_writable()) return StatusOf("write", EROFS);
    return StatusOf("write",
                    functions_.write(functions_.context, offset, bytes.data(), bytes.size()));
  }
  absl::Status Flush() override {
    if (functions_.flush == nullptr) return absl::OkStatus();
    return StatusOf("flush", functions_.flush(functions_.context));
  }

 private:
  // Some callers negate their error numbers, as the kernel does.
  static absl::Status StatusOf(const char* verb, int error) {
    if (error == 0) return absl::OkStatus();
    return ErrnoStatus(std::abs(error), fmt::format("cannot {} the caller's storage", verb));
  }

  const kvmcore_storage functions_;
  std::atomic<bool> is_swap_ = false;
};

}  // namespace kvmcore::c
