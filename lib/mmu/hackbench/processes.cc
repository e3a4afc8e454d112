#include "mmu/hackbench/processes.h"

#include <utility>

#include "base/bits.h"
#include "base/status.h"
#include "mmu/shadow/cr3_page.h"
#include "mmu/shadow/guest_walk.h"

namespace kvmcore::hackbench {
namespace {

using namespace shadow;  // NOLINT(google-build-using-namespace)

// As in Linux, all of it is mapped from 3 GiB with large global pages.
constexpr uint64_t kRamSize = 256_MiB;
constexpr VirtualAddress kDirectMap{3_GiB};
constexpr Pte kDirectMapBits = kPresent | kWritable | kAccessed | kDirty | kLarge | kGlobal;

constexpr Gfn kCr3Page{2};
constexpr Gfn kKernelImage{256};
constexpr Gfn kFirstFreeFrame{1024};

constexpr Pte kReadOnly = kPresent | kUser | kAccessed;
constexpr Pte kReadWrite = kReadOnly | kWritable | kDirty;

Gfn FrameIn(Pte entry) { return FrameOf(GuestAddress(entry & kAddress)); }

// Only a page that has been written is dirty, and it stays so when a fork write-protects it.
bool IsAnonymous(Pte entry) { return (entry & kDirty) != 0; }

template <typename Writer>
void WriteKernelEntries(Gfn directory, const Writer& write) {
  for (uint64_t start = 0; start < kRamSize; start += k32Bit.SpanAt(2)) {
    write(k32Bit.EntryFor(kDirectMap + start, directory, 2), start | kDirectMapBits);
  }
}

}  // namespace

absl::Status Processes::Boot(GuestMemory& memory) {
  ASSIGN_OR_RETURN(const HostMemory host, HostMemory::Anonymous(kRamSize, PageSize::kBase));
  RETURN_IF_ERROR(memory.Create(GuestAddress(0), host).status());
  WriteKernelEntries(kKernelDirectory, [&](GuestAddress where, Pte entry) {
    WriteEntry(memory.View(), k32Bit, where, entry);
  });
  return memory.Write(AddressOf(kCr3Page), BytesOf(cr3_page::kVersion));
}

Processes::Processes(GuestMemory& memory, Cpu& cpu)
    : memory_(memory), cpu_(cpu), unused_(kFirstFreeFrame) {
  cpu.ShareCr3Page(AddressOf(kCr3Page), kDirectMap + AddressOf(kCr3Page).value());
}

Process Processes::CreateEmpty() {
  const Gfn directory = Allocate();
  WriteKernelEntries(directory, [this](GuestAddress where, Pte entry) { Store(where, entry); });
  return {.directory = directory};
}

void Processes::Touch(Process& process, std::span<const PageRun> runs) {
  for (const PageRun& run : runs) {
    const Intent intent = {.write = run.is_written, .user = true};
    for (uint32_t page = 0; page < run.pages; ++page) {
      const uint32_t address = run.start + page * kFrameSize;
      if (cpu_.Access(VirtualAddress(address), intent)) continue;
      HandlePageFault(process, address, run.is_written);
      cpu_.Access(VirtualAddress(address), intent);
    }
  }
}

void Processes::TouchKernel(uint32_t pages) {
  for (uint32_t page = 0; page < pages; ++page) TouchFrame(kKernelImage + page, page % 2 == 1);
}

void Processes::HandlePageFault(Process& process, uint32_t address, bool is_write) {
  if (is_write) {
    Map(process, address, AddressOf(PageToWrite(process, address)).value() | kReadWrite);
  } else {
    Map(process, address, AddressOf(PageOfAFile(address)).value() | kReadOnly);
  }
}

Gfn Processes::PageOfAFile(uint32_t address) {
  if (!file_pages_.contains(address)) file_pages_[address] = Allocate();
  const Gfn frame = file_pages_[address];
  ++users_[frame];
  return frame;
}

Gfn Processes::PageToWrite(const Process& process, uint32_t address) {
  const auto mapped = process.pages.find(address);
  if (mapped == process.pages.end()) return Allocate();
  const Gfn shared = FrameIn(mapped->second);
  if (users_[shared] == 1) return shared;
  TouchFrame(shared, /*write=*/false);
  Release(shared);
  return Allocate();
}

void Processes::Map(Process& process, uint32_t address, Pte entry) {
  const VirtualAddress page(address);
  const auto [table, is_new] = process.tables.try_emplace(k32Bit.IndexAt(page, 2));
  if (is_new) {
    table->second = Allocate();
    Store(k32Bit.EntryFor(page, process.directory, 2),
          AddressOf(table->second).value() | kReadWrite);
  }
  Store(k32Bit.EntryFor(page, table->second, 1), entry);
  process.pages[address] = entry;
}

// Linux leaves a file's pages for the child to fault in again.
Process Processes::Fork(Process& parent) {
  Process child = CreateEmpty();
  for (const auto& [address, entry] : parent.pages) {
    if (!IsAnonymous(entry)) continue;
    const Pte write_protected = entry & ~kWritable;
    Map(parent, address, write_protected);
    Map(child, address, write_protected);
    ++users_[FrameIn(entry)];
  }
  cpu_.LoadCr3(parent.directory);  // That is how it flushes the TLB.
  return child;
}

void Processes::Exit(Process& process) {
  for (const auto& [address, entry] : std::exchange(process.pages, {})) {
    const VirtualAddress page(address);
    Store(k32Bit.EntryFor(page, process.tables[k32Bit.IndexAt(page, 2)], 1), 0);
    Release(FrameIn(entry));
  }
  for (const auto& [index, table] : std::exchange(process.tables, {})) {
    Store(AddressOf(process.directory) + index * k32Bit.entry_size(), 0);
    Release(table);
  }
}

void Processes::Reap(const Process& process) {
  WriteKernelEntries(process.directory, [this](GuestAddress where, Pte) { Store(where, 0); });
  Release(process.directory);
}

// What a frame holds is not modelled, unless it is a table. Those are empty when they are freed.
Gfn Processes::Allocate() {
  if (freed_.empty()) freed_.push_back(std::exchange(unused_, unused_ + 1));
  const Gfn frame = freed_.back();
  freed_.pop_back();
  users_[frame] = 1;
  TouchFrame(frame, /*write=*/true);
  return frame;
}

void Processes::Release(Gfn frame) {
  if (--users_[frame] == 0) freed_.push_back(frame);
}

void Processes::TouchFrame(Gfn frame, bool write) {
  cpu_.Access(kDirectMap + AddressOf(frame).value(), {.write = write});
}

void Processes::Store(GuestAddress where, Pte entry) {
  cpu_.Access(kDirectMap + where.value(), {.write = true});
  WriteEntry(memory_.View(), k32Bit, where, entry);
}

}  // namespace kvmcore::hackbench
