#include "baselines/lpi_caches.h"

#include <algorithm>
#include <thread>

namespace kvmcore::bench {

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
}

ItsLists::Irq& ItsLists::Walk(Msi msi) {
  std::list<Event>& events = std::ranges::find(devices_, msi.device_id, &Device::id)->events;
  Irq& irq = std::ranges::find(events, msi.data, &Event::id)->irq;
  ++irq.references;
  return irq;
}

Delivery ItsLists::InjectAndPut(Irq& irq) {
  const Delivery delivery = sink_.Signal(irq.lpi);
  --irq.references;
  return delivery;
}

ItsLists::Irq* LockedListCache::Get(Msi msi) {
  for (auto entry = entries_.begin(); entry != entries_.end() && entry->irq; ++entry) {
    if (entry->msi.device_id != msi.device_id || entry->msi.data != msi.data ||
        entry->msi.address != msi.address)
      continue;
    entries_.splice(entries_.begin(), entries_, entry);
    ++entry->irq->references;
    return entry->irq;
  }
  return nullptr;
}

Delivery LockedListCache::Signal(Msi msi) {
  std::unique_lock cache(lock_);
  Irq* irq = Get(msi);
  cache.unlock();
  if (irq == nullptr) {
    // The kernel scans the cache again here, in case another thread has just filled this entry.
    // Each MSI has one sender in the benchmark, so the baseline is spared that.
    const std::scoped_lock its(its_lock_);
    irq = &Walk(msi);
    const std::scoped_lock refill(lock_);
    entries_.back() = {msi, irq};
    entries_.splice(entries_.begin(), entries_, std::prev(entries_.end()));
  }
  return InjectAndPut(*irq);
}

void LockedListCache::Invalidate() {
  const std::scoped_lock its(its_lock_);
  const std::scoped_lock cache(lock_);
  for (Entry& entry : entries_) entry.irq = nullptr;
}

ItsLists::Irq* BoundedRcuCache::Get(uint64_t key) {
  const ReadSection section = domain_.Enter();
  const auto entry = std::ranges::find_if(entries_, [&](const Entry& e) { return e.key == key; });
  if (entry == entries_.end()) return nullptr;
  uses_[entry - entries_.begin()].fetch_add(1, std::memory_order_relaxed);
  Irq* irq = entry->irq;
  ++irq->references;
  return irq;
}

Delivery BoundedRcuCache::Signal(Msi msi) {
  const uint64_t key = uint64_t{msi.device_id + 1} << 32 | msi.data;
  Irq* irq = Get(key);
  if (irq == nullptr) {
    const std::scoped_lock its(its_lock_);
    irq = &Walk(msi);
    const auto least_used = std::ranges::min_element(uses_, {}, [](uint64_t uses) { return uses; });
    Entry& victim = entries_[least_used - uses_.begin()];
    if (victim.key.exchange(0) != 0) domain_.Synchronize();
    *least_used = 1;
    victim.irq = irq;
    victim.key = key;
  }
  return InjectAndPut(*irq);
}

void BoundedRcuCache::Invalidate() {
  const std::scoped_lock its(its_lock_);
  for (Entry& entry : entries_) entry.key = 0;
  domain_.Synchronize();
  for (std::atomic<uint64_t>& uses : uses_) uses = 0;
}

}  // namespace kvmcore::bench
