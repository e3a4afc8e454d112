#include "mmu/shadow/cpu.h"

#include "base/bits.h"
#include "mmu/shadow/fault.h"
#include "mmu/shadow/guest_walk.h"

namespace kvmcore::shadow {
namespace {

GuestAddress TargetOf(Pte leaf, VirtualAddress address) {
  return GuestAddress((leaf & kAddress) + address.value() % kFrameSize);
}

}  // namespace

uint32_t Cpu::RootsPinned(const Cr3Scenario& scenario) {
  using enum ShadowMode;
  return scenario.mode == kCr3Cache || scenario.mode == kPreviousRoots ? scenario.entries : 1;
}

Cpu::Cpu(GuestMemory& memory, Pool& pool, const Cr3Scenario& scenario, const Fixes& fixes, Gfn root)
    : memory_(memory),
      pool_(pool),
      scenario_(scenario),
      fixes_(fixes),
      roots_(RootsPinned(scenario), scenario.mode == ShadowMode::kCr3Cache
                                        ? scenario.replacement
                                        : Replacement::kLeastRecentlyUsed) {
  pool_.Add(*this);
  ExitForCr3(root);
  counts_ = {};
}

bool Cpu::ShareCr3Page(GuestAddress page, VirtualAddress mapped) {
  const MemoryView memory = memory_.View();
  if (scenario_.mode != ShadowMode::kCr3Cache ||
      memory.Translate(page).size() < cr3_page::OffsetOf(roots_.size()) ||
      memory.Load<uint64_t>(page).value_or(0) != cr3_page::kVersion ||
      !memory.Write(page, BytesOf(cr3_page::Header{cr3_page::kVersion, roots_.size()})).ok()) {
    return false;
  }
  shared_ = {page, mapped};
  for (size_t slot = 0; slot < roots_.size(); ++slot) Publish(slot, {});
  return true;
}

void Cpu::LoadCr3(Gfn root) {
  ++counts_.cr3_loads;
  tlb_.FlushAllButGlobal();
  const std::optional<Pte> host_cr3 =
      shared_ ? cr3_page::FindHostCr3(memory_.View(), shared_->physical, root) : std::nullopt;
  if (const std::optional<size_t> slot = host_cr3 ? roots_.Find(*host_cr3) : std::nullopt) {
    ++counts_.hits;
    root_ = &roots_.Use(*slot);
  } else {
    ExitForCr3(root);
  }
}

void Cpu::ExitForCr3(Gfn root) {
  ++counts_.cr3_exits;
  if (scenario_.mode == ShadowMode::kNoPageCache && root_ != nullptr) {
    roots_.Empty(0);
    pool_.FreeTree(*root_);
  }
  const Role role = {.gfn = root, .level = pool_.format().root_level};
  Page* page = pool_.Find(role);
  if (page == nullptr) {
    counts_.pages_recycled += pool_.MakeRoom(1);
    page = &pool_.Create(role);
  }
  page->writes_since_use = 0;
  std::optional<size_t> slot = roots_.Find(page->address());
  if (!slot) {
    slot = roots_.Victim();
    roots_.Fill(*slot, *page);
  } else if (scenario_.mode == ShadowMode::kPreviousRoots) {
    ++counts_.hits;
  }
  root_ = &roots_.Use(*slot);
  if (shared_) {
    Publish(*slot, {AddressOf(root).value(), page->address()});
    if (std::ranges::count(published_, *slot) == 0) published_.push_back(*slot);
  }
  Enter(true);
}

void Cpu::Unpin(Page& root) {
  const std::optional<size_t> slot = roots_.Find(root.address());
  if (!slot || &root == root_) return;
  roots_.Empty(*slot);
  Publish(*slot, {});
}

std::optional<GuestAddress> Cpu::Access(VirtualAddress address, Intent intent) {
  if (address != pool_.format().Canonical(address.value())) return std::nullopt;
  Enter(false);
  const Pte leaf = Translate(address, intent);
  return intent.AllowedBy(leaf) ? TargetOf(leaf, address) : ExitForFault(address, intent);
}

Pte Cpu::Translate(VirtualAddress address, Intent intent) {
  Pte leaf = tlb_.Find(address);
  if (!intent.AllowedBy(leaf)) {
    leaf = WalkShadow(pool_.format(), *root_, address);
    tlb_.Fill(address, leaf);
  }
  return leaf;
}

std::optional<GuestAddress> Cpu::ExitForFault(VirtualAddress address, Intent intent) {
  const Fault fault = HandleFault(memory_.View(), pool_, *root_, address, intent);
  counts_.pages_recycled += fault.pages_recycled;
  if (fault.cause != Fault::kAccessedDirty || !fixes_.keep_cache_on_accessed_dirty) {
    ClearPublished();
  }
  Enter(true);
  switch (fault.cause) {
    case Fault::kGuest:
      ++counts_.guest_faults;
      return std::nullopt;
    case Fault::kTableWrite:
      ++counts_.table_writes;
      return fault.target;
    case Fault::kShadow:
      ++counts_.shadow_faults;
      break;
    case Fault::kAccessedDirty:
      ++counts_.accessed_dirty_faults;
      break;
  }
  const Pte leaf = Translate(address, intent);
  return intent.AllowedBy(leaf) ? std::optional(TargetOf(leaf, address)) : std::nullopt;
}

void Cpu::Enter(bool exited) {
  const uint64_t asked = pool_.flushes() - flushes_seen_;
  const bool lost_anyway = exited && !scenario_.tlb_survives_exits;
  if (asked == 0 && !lost_anyway) return;
  flushes_seen_ += asked;
  counts_.tlb_flushes += lost_anyway || fixes_.fold_flushes ? 1 : asked;
  tlb_.FlushAll();
}

void Cpu::Publish(size_t slot, const cr3_page::Pair& pair) {
  if (!shared_) return;
  const MemoryView memory = memory_.View();
  GuestAddress page = shared_->physical;
  if (!fixes_.exchange_physical_addresses) {
    const std::optional<GuestWalk> walk = WalkGuest(memory, pool_.format(), cr3(), shared_->mapped);
    if (!walk) return;
    page = walk->target;
  }
  // If the guest has lost the page, it has only lost its hits.
  memory.Write(page + cr3_page::OffsetOf(slot), BytesOf(pair)).IgnoreError();
}

// The roots stay pinned, and each is published again on its next load.
void Cpu::ClearPublished() {
  for (const size_t slot : published_) Publish(slot, {});
  published_.clear();
}

}  // namespace kvmcore::shadow
