#include "baselines/lpi_caches.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <utility>

namespace kvmcore::bench {
namespace {

// On a host with several CPUs, this call is the kernel's synchronize_rcu() and nothing else.
void AwaitGracePeriod() { syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0); }

}  // namespace

void SpinLock::lock() {
  while (held_.exchange(true, std::memory_order_acquire)) {
    for (int spins = 0; held_.load(std::memory_order_relaxed); ++spins) {
      if (spins >= 200) std::this_thread::yield();
    }
  }
}

void ItsLists::Map(uint32_t device, uint32_t event, Lpi lpi) {
  if (devices_.empty() || devices_.back().id != device) devices_.push_back({device, {}});
  Event& added = devices_.back().events.emplace_back();
  added.id = event;
  added.irq.lpi = lpi;
  if (!by_intid_.empty()) by_intid_.back()->next = &added.irq;
  by_intid_.push_back(&added.irq);
}

ItsLists::Irq& ItsLists::Walk(Msi msi) {
  ++misses_;
  std::list<Event>& events = std::ranges::find(devices_, msi.device_id, &Device::id)->events;
  return std::ranges::find(events, msi.data, &Event::id)->irq;
}

Delivery ItsLists::Inject(Irq& irq) {
  const Delivery delivery = sink_.Signal(irq.lpi);
  if (delivery == Delivery::kPending) ++irq.references;
  return delivery;
}

ItsLists::Irq* LockedListCache::FindAndPromote(Msi msi) {
  for (auto entry = entries_.begin(); entry != entries_.end() && entry->irq; ++entry) {
    if (entry->msi != msi) continue;
    entries_.splice(entries_.begin(), entries_, entry);
    return entry->irq;
  }
  return nullptr;
}

ItsLists::Irq* LockedListCache::Get(Msi msi) {
  const std::scoped_lock lock(lpi_list_lock_);
  Irq* irq = FindAndPromote(msi);
  if (irq != nullptr) ++irq->references;
  return irq;
}

ItsLists::Irq& LockedListCache::Get(uint32_t intid) {
  const std::scoped_lock lock(lpi_list_lock_);
  Irq* irq = by_intid_.front();
  while (irq->lpi.intid != intid) irq = irq->next;
  ++irq->references;
  return *irq;
}

void LockedListCache::Put(Irq& irq) {
  const std::scoped_lock lock(lpi_list_lock_);
  --irq.references;
}

Delivery LockedListCache::Signal(Msi msi) {
  if (Irq* cached = Get(msi)) {
    const Delivery delivery = Inject(*cached);
    Put(*cached);
    return delivery;
  }
  const std::scoped_lock its(its_lock_);
  Irq& irq = Walk(msi);
  {
    // Another thread might have filled this entry meanwhile, so the kernel looks again.
    const std::scoped_lock lock(lpi_list_lock_);
    if (FindAndPromote(msi) == nullptr) {
      Entry& oldest = entries_.back();
      if (oldest.irq != nullptr) --oldest.irq->references;
      ++irq.references;
      oldest = {.msi = msi, .irq = &irq};
      entries_.splice(entries_.begin(), entries_, std::prev(entries_.end()));
    }
  }
  return Inject(irq);
}

// It looks the LPI up to fold its state back in, and then takes it off the list of pending ones.
void LockedListCache::Retire(uint32_t intid) {
  Irq& irq = Get(intid);
  Put(irq);
  Put(irq);
}

void LockedListCache::Invalidate() {
  const std::scoped_lock its(its_lock_);
  const std::scoped_lock lock(lpi_list_lock_);
  for (Entry& entry : entries_) {
    if (entry.irq == nullptr) break;
    --std::exchange(entry.irq, nullptr)->references;
  }
}

BoundedRcuCache::BoundedRcuCache(LpiSink& sink) : ItsLists(sink) {
  const int64_t commands = syscall(SYS_membarrier, MEMBARRIER_CMD_QUERY, 0, 0);
  if (commands < 0 || (commands & MEMBARRIER_CMD_GLOBAL) == 0) {
    throw std::runtime_error("this needs MEMBARRIER_CMD_GLOBAL, which nohz_full turns off");
  }
}

ItsLists::Irq* BoundedRcuCache::Find(Msi msi) {
  for (Entry* entry = newest_; entry != nullptr; entry = entry->next) {
    Irq* irq = entry->irq;
    if (irq == nullptr) break;  // Every older one has been invalidated too.
    if (entry->msi != msi) continue;
    entry->uses.fetch_add(1, std::memory_order_relaxed);
    return irq;
  }
  return nullptr;
}

Delivery BoundedRcuCache::Signal(Msi msi) {
  if (Irq* cached = Find(msi)) {
    ++cached->references;
    const Delivery delivery = Inject(*cached);
    --cached->references;
    return delivery;
  }
  const std::scoped_lock its(its_lock_);
  Irq& irq = Walk(msi);
  const bool has_evicted = Add(msi, irq);
  if (has_evicted) AwaitGracePeriod();
  return Inject(irq);
}

bool BoundedRcuCache::Add(Msi msi, Irq& irq) {
  const std::scoped_lock lock(lpi_list_lock_);
  if (Find(msi) != nullptr) return false;
  const bool is_full = size_ == capacity();
  const uint64_t most_uses = is_full ? EvictLeastUsed() : 0;

  Entry& entry = storage_.emplace_back();
  entry.msi = msi;
  entry.irq = &irq;
  entry.uses = most_uses;
  entry.next = newest_.load();
  newest_ = &entry;
  ++irq.references;
  ++size_;
  return is_full;
}

// Among equals the oldest goes. Returns the highest count that it saw, with which the new entry
// begins. So a cycle that is one entry too long evicts just the entry that is needed next.
uint64_t BoundedRcuCache::EvictLeastUsed() {
  std::atomic<Entry*>* link_to_victim = &newest_;
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
  for (std::atomic<Entry*>* link = &newest_; *link != nullptr; link = &link->load()->next) {
    const Entry& entry = **link;
    const uint64_t uses = entry.uses;
    const bool is_empty = entry.irq == nullptr;
    most = std::max(most, uses);
    if (is_empty || uses <= least) link_to_victim = link;
    least = std::min(least, uses);
    if (is_empty) break;
  }
  const Entry& victim = **link_to_victim;
  *link_to_victim = victim.next.load();
  if (Irq* irq = victim.irq) --irq->references;
  --size_;
  return most;
}

void BoundedRcuCache::Retire(uint32_t intid) {
  Irq& irq = *by_intid_[intid - kFirstLpi];
  ++irq.references;
  --irq.references;
  --irq.references;
}

void BoundedRcuCache::Invalidate() {
  const std::scoped_lock its(its_lock_);
  const std::scoped_lock lock(lpi_list_lock_);
  for (Entry* entry = newest_; entry != nullptr && entry->irq != nullptr; entry = entry->next) {
    --entry->irq.exchange(nullptr)->references;
  }
}

}  // namespace kvmcore::bench
