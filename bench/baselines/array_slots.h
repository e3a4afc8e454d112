// Memslots as KVM kept them before they were made scalable: one array sorted by descending frame
// number, a fixed table from id to index, and a copy of both for every change.
//
// It has `GuestMemory`'s method names and its `ReadDomain`. Where it departs from the kernel it
// does less: its entries have no architecture fields, and its copies are not zeroed first.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "base/read_domain.h"
#include "kvmcore/memory/slot.h"

namespace kvmcore::bench {

class ArraySlots {
  struct Table;

 public:
  struct Entry {
    uint64_t gfn;
    uint64_t pages;
    uint64_t* dirty_bitmap;
    std::byte* host;
    bool invalid;
    int16_t id;
  };

  class Reader {
   public:
    explicit Reader(const ArraySlots& slots);
    const Entry* Find(Gfn gfn) const;
    // `last_used` is a vCPU's own, and is tried before the one that all readers share.
    const Entry* Find(Gfn gfn, size_t& last_used) const;
    void ForEachSlot(HostRange range, absl::FunctionRef<void(const Entry&)> visit) const;

   private:
    ReadSection section_;
    const Table& table_;
  };

  ArraySlots();
  ~ArraySlots();

  // The memory that it holds between changes.
  static size_t Bytes(size_t slots);

  Reader View() const { return Reader(*this); }
  // The caller keeps `host` mapped.
  absl::StatusOr<SlotId> Create(GuestAddress address, const HostMemory& host);
  absl::Status Move(SlotId id, GuestAddress address);
  // Only one, and before the first slot.
  absl::Status AddListener(SlotListener& listener);

 private:
  absl::Status Check(const Entry& entry) const;
  absl::Status Notify(const Entry* before, const Entry& after) const;
  // Publishes `next`, and returns the table that it replaces once no reader has that.
  std::unique_ptr<Table> Install(std::unique_ptr<Table> next);

  alignas(kFalseSharingRange) std::atomic<Table*> active_;
  ReadDomain domain_;
  alignas(kFalseSharingRange) std::mutex mutex_;
  SlotListener* listener_ = nullptr;
};

}  // namespace kvmcore::bench
