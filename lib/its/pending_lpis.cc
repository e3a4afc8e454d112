#include "its/pending_lpis.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace kvmcore {
namespace {

// Written as a plain loop so that it becomes a few vector instructions.
uint8_t Least(std::span<const uint8_t> ranks) {
  uint8_t least = 0xff;
  for (const uint8_t rank : ranks) least = std::min(least, rank);
  return least;
}

size_t IndexOf(std::span<const uint8_t> ranks, uint8_t rank) {
  return std::ranges::find(ranks, rank) - ranks.begin();
}

}  // namespace

PendingLpis::PendingLpis() {
  ranks_.fill(kNever);
  best_.fill(kNever);
  group_best_.fill(kNever);
}

uint64_t PendingLpis::Clear(size_t word, uint64_t bits) {
  const uint64_t cleared = pending_[word].fetch_and(~bits) & bits;
  if (cleared != 0) MarkFresh(word);
  return cleared;
}

void PendingLpis::MarkFresh(size_t word) {
  const uint64_t bit = uint64_t{1} << (word % 64);
  if (!(fresh_[word / 64].load() & bit)) fresh_[word / 64].fetch_or(bit);
  if (sleep_ == kAsleep) Wake();
}

void PendingLpis::Wait() {
  if (Sleep expected = kAwake;
      sleep_.compare_exchange_strong(expected, kAsleep) &&
      std::ranges::none_of(fresh_, [](uint64_t words) { return words != 0; })) {
    syscall(SYS_futex, &sleep_, FUTEX_WAIT_PRIVATE, kAsleep, nullptr);
  }
  sleep_ = kAwake;
}

void PendingLpis::Wake() {
  if (sleep_.exchange(kWoken) == kAsleep) syscall(SYS_futex, &sleep_, FUTEX_WAKE_PRIVATE, 1);
}

void PendingLpis::Configure(uint32_t first, std::span<const uint8_t> properties) {
  const MutexLock lock(mutex_);
  std::ranges::transform(properties, &ranks_[first], [](uint8_t property) -> uint8_t {
    return property & 1 ? property & 0xfc : kNever;  // Enable is bit 0, and priority bits 7 to 2.
  });
  for (size_t word = first / 64; word < DivideUp(first + properties.size(), 64); ++word) {
    if (pending_[word] != 0) MarkFresh(word);
  }
}

void PendingLpis::Rerank(size_t word) {
  uint8_t best = kNever;
  for (uint64_t bits = pending_[word]; bits != 0; bits &= bits - 1) {
    best = std::min(best, ranks_[word * 64 + std::countr_zero(bits)]);
  }
  if (std::exchange(best_[word], best) != best) group_best_[word / 64] = Least(BestOf(word / 64));
}

std::optional<uint32_t> PendingLpis::Take(uint8_t priority_mask) {
  const MutexLock lock(mutex_);
  while (true) {
    for (size_t group = 0; group < kGroups; ++group) {
      for (uint64_t words = fresh_[group] != 0 ? fresh_[group].exchange(0) : 0; words != 0;
           words &= words - 1) {
        Rerank(group * 64 + std::countr_zero(words));
      }
    }
    const uint8_t best = Least(group_best_);
    if (best >= priority_mask) return std::nullopt;
    const size_t group = IndexOf(group_best_, best);
    const size_t word = group * 64 + IndexOf(BestOf(group), best);

    uint64_t bits = pending_[word];
    while (bits != 0 && ranks_[word * 64 + std::countr_zero(bits)] != best) bits &= bits - 1;
    const uint64_t bit = bits & -bits;
    const bool taken =
        (pending_[word].fetch_and(~bit) & bit) != 0;  // Unless it was just moved away.
    Rerank(word);
    if (taken) return word * 64 + std::countr_zero(bit);
  }
}

}  // namespace kvmcore
