// The two designs that came before ours in KVM's vGIC, as far as an MSI meets them. Both keep one
// translation cache for the VM, of 16 entries for each vCPU, in front of the ITS's lists.
#pragma once

#include <atomic>
#include <cstdint>
#include <list>
#include <mutex>
#include <vector>

#include "base/read_domain.h"
#include "kvmcore/its/lpi_sink.h"

namespace kvmcore::bench {

// A kernel spinlock's holder cannot be preempted, and ours can. So a waiter soon gives up the CPU,
// rather than burn the time slice that the holder needs.
class SpinLock {
 public:
  void lock();
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

// The ITS's own list of devices, each with a list of events, under one mutex.
class ItsLists {
 public:
  struct Irq {
    Lpi lpi;
    std::atomic<int> references = 1;
  };

  explicit ItsLists(LpiSink& sink) : sink_(sink) {}
  void Map(uint32_t device, uint32_t event, Lpi lpi);

 protected:
  static constexpr size_t kEntriesPerVcpu = 16;

  Irq& Walk(Msi msi);  // Under `its_lock_`.
  Delivery InjectAndPut(Irq& irq);

  std::mutex its_lock_;

 private:
  struct Event {
    uint32_t id;
    Irq irq;
  };
  struct Device {
    uint32_t id;
    std::list<Event> events;
  };

  LpiSink& sink_;
  std::list<Device> devices_;
};

// "Before": a most-recently-used list behind one lock.
class LockedListCache : public ItsLists {
 public:
  explicit LockedListCache(LpiSink& sink)
      : ItsLists(sink), entries_(kEntriesPerVcpu * sink.target_count()) {}

  Delivery Signal(Msi msi);
  // What any command that changes a mapping does.
  void Invalidate();

 private:
  struct Entry {
    Msi msi{};
    Irq* irq = nullptr;
  };

  Irq* Get(Msi msi);  // Under `lock_`.

  alignas(kFalseSharingRange) SpinLock lock_;
  std::list<Entry> entries_;
};

// The posted series: read under RCU, with the least used entry evicted after a grace period.
class BoundedRcuCache : public ItsLists {
 public:
  explicit BoundedRcuCache(LpiSink& sink)
      : ItsLists(sink), entries_(kEntriesPerVcpu * sink.target_count()) {}

  Delivery Signal(Msi msi);
  void Invalidate();

 private:
  // Keys are apart from counts, so that a scan does not read lines that hits write.
  struct Entry {
    std::atomic<uint64_t> key = 0;
    std::atomic<Irq*> irq = nullptr;
  };

  Irq* Get(uint64_t key);

  ReadDomain domain_;
  std::vector<Entry> entries_;
  std::vector<std::atomic<uint64_t>> uses_ = decltype(uses_)(entries_.size());
};

}  // namespace kvmcore::bench
