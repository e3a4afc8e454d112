// The two designs that came before ours in KVM's vGIC, as far as an MSI and its LPI meet them. Both
// keep one translation cache for the VM, of 16 entries for each vCPU, in front of the ITS's lists,
// and both count the references to each LPI.
#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <mutex>
#include <vector>

#include "base/bits.h"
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
  explicit ItsLists(LpiSink& sink) : sink_(sink) {}
  // In order of INTID, from the first.
  void Map(uint32_t device, uint32_t event, Lpi lpi);
  uint64_t misses() const { return misses_; }

 protected:
  struct Irq {
    Lpi lpi;
    std::atomic<int> references = 1;
    Irq* next = nullptr;  // On the VM's list of LPIs.
  };

  size_t capacity() const { return size_t{16} * sink_.target_count(); }
  Irq& Walk(Msi msi);  // Under `its_lock_`.
  // A vCPU's list of pending interrupts holds a reference.
  Delivery Inject(Irq& irq);

  std::vector<Irq*> by_intid_;
  alignas(kFalseSharingRange) std::mutex its_lock_;
  alignas(kFalseSharingRange) SpinLock lpi_list_lock_;

 private:
  struct Event {
    uint32_t id;
    Irq irq;
  };
  struct Device {
    uint32_t id;
    std::list<Event> events;
  };

  alignas(kFalseSharingRange) LpiSink& sink_;
  std::list<Device> devices_;
  uint64_t misses_ = 0;
};

// "Before", as in Linux 6.8. One lock covers the cache, which is in order of use, the list of LPIs,
// and every release of a reference.
class LockedListCache : public ItsLists {
 public:
  explicit LockedListCache(LpiSink& sink) : ItsLists(sink), entries_(capacity()) {}

  Delivery Signal(Msi msi);
  // What a vCPU does once its guest has taken an LPI.
  void Retire(uint32_t intid);
  // What any command that changes a mapping does.
  void Invalidate();

 private:
  struct Entry {
    Msi msi{};
    Irq* irq = nullptr;
  };

  Irq* FindAndPromote(Msi msi);  // Under `lpi_list_lock_`.
  Irq* Get(Msi msi);
  Irq& Get(uint32_t intid);
  void Put(Irq& irq);

  std::list<Entry> entries_;
};

// The posted series, in its second version. The cache is a list under the kernel's RCU, and each
// eviction waits for a real grace period. LPIs are found by INTID and released without a lock.
class BoundedRcuCache : public ItsLists {
 public:
  // Throws if this host's kernel does not offer that wait.
  explicit BoundedRcuCache(LpiSink& sink);

  Delivery Signal(Msi msi);
  void Retire(uint32_t intid);
  void Invalidate();

 private:
  struct Entry {
    Msi msi{};
    std::atomic<Irq*> irq = nullptr;
    std::atomic<uint64_t> uses = 0;
    std::atomic<Entry*> next = nullptr;
  };

  Irq* Find(Msi msi);
  // Returns whether an entry had to go.
  bool Add(Msi msi, Irq& irq);
  uint64_t EvictLeastUsed();

  std::atomic<Entry*> newest_ = nullptr;
  alignas(kFalseSharingRange) size_t size_ = 0;
  // The grace period does not cover readers in userspace, so an evicted entry is never freed.
  std::deque<Entry> storage_;
};

}  // namespace kvmcore::bench
