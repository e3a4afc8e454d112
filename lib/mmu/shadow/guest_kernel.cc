#include "mmu/shadow/guest_kernel.h"

#include <array>

#include "base/bits.h"
#include "base/status.h"

namespace kvmcore::shadow {
namespace {

// As in Linux, all memory is mapped in the upper half with large global pages.
constexpr VirtualAddress kDirectMap{0xffff'8880'0000'0000};
constexpr Gfn kDirectMapTable{2};
constexpr Gfn kKernelImage{3};
// Where Linux puts a program, its stack and its libraries. They take 4, 3 and 2 tables.
constexpr std::array<uint64_t, Cr3Scenario::kMaxRegions> kRegions = {
    0x5555'5540'0000, 0x7fff'ffe0'0000, 0x7fc0'0000'0000};
constexpr uint64_t kMaxTablesPerTask = 9;

constexpr Pte kKernelHalf = AddressOf(kDirectMapTable).value() | kPresent | kWritable | kAccessed;

}  // namespace

absl::Status GuestKernel::Boot(GuestMemory& memory, const Cr3Scenario& scenario) {
  // Only tables and cr3 pages are ever written, so the rest costs the host nothing.
  const uint64_t size =
      1_GiB + AlignUp(Cr3Model::kMaxLiveTasks * kFrameSize *
                          (kMaxTablesPerTask + DivideUp(scenario.pages_touched, 2)),
                      1_GiB);
  ASSIGN_OR_RETURN(const HostMemory host, HostMemory::Anonymous(size, PageSize::kBase));
  RETURN_IF_ERROR(memory.Create(GuestAddress(0), host).status());
  const MemoryView view = memory.View();
  for (uint64_t start = 0; start < size; start += 1_GiB) {
    RETURN_IF_ERROR(
        view.Store(k64Bit.EntryFor(kDirectMap + start, kDirectMapTable, 3),
                   start | kPresent | kWritable | kAccessed | kDirty | kLarge | kGlobal));
  }
  return view.Store(k64Bit.EntryFor(kDirectMap, kKernelRoot, k64Bit.root_level), kKernelHalf);
}

GuestKernel::GuestKernel(GuestMemory& memory, const Cr3Scenario& scenario)
    : memory_(memory),
      cr3_entries_(scenario.entries),
      unused_(kKernelImage + scenario.pages_touched / 2) {
  for (uint64_t i = 0; i < scenario.pages_touched / 2; ++i) {
    kernel_pages_.push_back(
        {kDirectMap + AddressOf(kKernelImage + i).value(), {.write = i % 2 == 1}});
  }
  for (uint64_t i = 0; i < DivideUp(scenario.pages_touched, 2); ++i) {
    user_pages_.push_back(
        {VirtualAddress(kRegions[i % scenario.regions] + i / scenario.regions * kFrameSize),
         {.write = i % 2 == 1, .user = true}});
  }
}

void GuestKernel::OfferCr3Page(Cpu& cpu) {
  const GuestAddress page = AddressOf(unused_);
  unused_ = unused_ + DivideUp(cr3_page::OffsetOf(cr3_entries_), kFrameSize);
  memory_.Write(page, BytesOf(cr3_page::kVersion)).IgnoreError();  // `Boot` made room.
  cpu.ShareCr3Page(page, kDirectMap + page.value());
}

AddressSpace GuestKernel::Build(Cpu& cpu) {
  AddressSpace space;
  const auto add = [&](GuestAddress entry, Pte bits) {
    Store(cpu, entry, bits);
    space.entries.push_back(entry);
    return bits;
  };
  space.root = Allocate(space);
  add(k64Bit.EntryFor(kDirectMap, space.root, k64Bit.root_level), kKernelHalf);
  for (const Use& page : user_pages_) {
    Gfn table = space.root;
    for (int level = k64Bit.root_level; level > 0; --level) {
      const GuestAddress entry = k64Bit.EntryFor(page.address, table, level);
      Pte bits = memory_.View().Load<Pte>(entry).value_or(0);
      if (bits == 0) bits = add(entry, AddressOf(Allocate(space)).value() | kAllRights);
      table = FrameOf(GuestAddress(bits & kAddress));
    }
  }
  return space;
}

void GuestKernel::TearDown(Cpu& cpu, const AddressSpace& space) {
  for (const GuestAddress entry : space.entries) Store(cpu, entry, 0);
  freed_.insert(freed_.end(), space.frames.begin(), space.frames.end());
}

Gfn GuestKernel::Allocate(AddressSpace& owner) {
  if (freed_.empty()) freed_.push_back(std::exchange(unused_, unused_ + 1));
  owner.frames.push_back(freed_.back());
  freed_.pop_back();
  return owner.frames.back();
}

void GuestKernel::Store(Cpu& cpu, GuestAddress address, uint64_t value) {
  // The direct map has all of memory, so neither step can fail.
  if (const auto target = cpu.Access(kDirectMap + address.value(), {.write = true})) {
    memory_.Write(*target, BytesOf(value)).IgnoreError();
  }
}

}  // namespace kvmcore::shadow
