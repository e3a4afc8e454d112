// What uses the slots while a published test runs: a stand-in thread, or a vCPU on the host's KVM.
// Both rigs have the same methods, and their second thread runs on the second core.
#pragma once

#include <sys/mman.h>

#include <atomic>
#include <latch>
#include <thread>

#include <benchmark/benchmark.h>

#include "harness/cores.h"
#include "kvm/slot_mirror.h"
#include "machine/life_cycle.h"
#include "support/files.h"
#include "support/toucher.h"

namespace kvmcore::bench {

template <typename Slots>
class BookkeepingRig {
 public:
  Slots& slots() { return slots_; }
  const HostMemory& boot_ram() const { return boot_ram_; }

  // Keeps a reader looking up the pages of `range`, each in a new read-side section, until `Rest`.
  void Use(GuestRange range) {
    std::latch running(1);
    const OnCore second(1);
    reader_ = std::jthread([&, range](const std::stop_token& stop) {
      running.count_down();
      Cache cache{};
      while (!stop.stop_requested()) LookUp(range, cache);
    });
    running.wait();
  }
  void Rest() { reader_ = {}; }

  // The look-ups that the guest's faults on `range` would make.
  void BeginTouching(GuestRange range) { LookUp(range, cache_); }
  void FinishTouching() {}
  void Populate(GuestRange /*range*/) {}
  void Discard(const HostMemory& /*pages*/, uint64_t /*offset*/, uint64_t /*size*/) {}

 private:
  using Cache = std::conditional_t<std::is_same_v<Slots, GuestMemory>, SlotCache, size_t>;

  void LookUp(GuestRange range, Cache& cache) const {
    for (Gfn gfn = FrameOf(range.start); gfn < FrameOf(range.end()); gfn = gfn + 1) {
      benchmark::DoNotOptimize(slots_.View().Find(gfn, cache));
    }
  }

  const HostMemory boot_ram_ = Must(HostMemory::Anonymous(2_MiB));
  Slots slots_;
  Cache cache_{};
  std::jthread reader_;
};

template <typename Slots>
class KvmRig {
 public:
  KvmRig() {
    Must(boot_.Create(GuestAddress(0), boot_ram_));
    const LoadedKernel kernel =
        Must(arch::LoadGuest({GuestPath("toucher"), "", ""}, {1, 2_MiB, 0}, boot_));
    board_ = Must(arch::BuildBoard(kvm_, *vm_,
                                   {.vcpus = 1,
                                    .console = {},
                                    .async_page_faults = true,
                                    .user_its = false,
                                    .memory = boot_,
                                    .supervisor = life_}));
    Must(arch::EnterKernel(board_, kernel));
    Must(slots_.AddListener(*mirror_));
    const OnCore second(1);
    toucher_ = std::make_unique<Toucher>(boot_);
    Must(life_.Start());
    toucher_->Touch({});
    life_.Pause();
  }

  Slots& slots() { return slots_; }
  // Must be the first of `slots()`, as KVM already has it under number 0.
  const HostMemory& boot_ram() const { return boot_ram_; }

  void Use(GuestRange range) {
    life_.Resume();
    toucher_->Touch(range);
  }
  void Rest() {
    toucher_->Touch({});
    life_.Pause();
  }

  void BeginTouching(GuestRange range) { toucher_->Order(range); }
  void FinishTouching() { toucher_->Await(); }
  void Populate(GuestRange range) {
    toucher_->Touch(range);
    toucher_->Touch({});
  }
  void Discard(const HostMemory& pages, uint64_t offset, uint64_t size) {
    MustSucceed(madvise(pages.data() + offset, size, MADV_DONTNEED), "madvise");
  }

 private:
  const HostMemory boot_ram_ = Must(HostMemory::Anonymous(2_MiB));
  const Kvm kvm_ = Must(Kvm::Open());
  GuestMemory boot_;
  GuestMemory nothing_;
  const std::unique_ptr<Vm> vm_ = Must(Vm::Create(kvm_, boot_));
  const std::unique_ptr<SlotMirror> mirror_ = Must(SlotMirror::Attach(vm_->fd(), nothing_));
  Slots slots_;
  arch::Board board_;
  LifeCycle life_{board_, {.vcpus = 1}};
  std::unique_ptr<Toucher> toucher_;
};

}  // namespace kvmcore::bench
