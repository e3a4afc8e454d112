// The address spaces of a 32-bit guest that forks. Pages come on demand, and are copied when they
// are first written after a fork. Every table is written through the CPU. Thread-compatible.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "kvmcore/memory/guest_memory.h"
#include "mmu/shadow/cpu.h"

namespace kvmcore::hackbench {

// Pages that a process uses. Those that it writes are its own, and the others are a file's.
struct PageRun {
  uint32_t start;
  uint32_t pages;
  bool is_written;
};

struct Process {
  Gfn directory;
  std::map<uint32_t, shadow::Pte> pages = {};  // By address, as the kernel last wrote each entry.
  std::map<size_t, Gfn> tables = {};           // By their place in the directory.
};

class Processes {
 public:
  // Has no user pages.
  static constexpr Gfn kKernelDirectory{1};

  // Gives an empty `memory` the guest's RAM, with the kernel's own table in it.
  static absl::Status Boot(GuestMemory& memory);
  // Both outlive this.
  Processes(GuestMemory& memory, shadow::Cpu& cpu);

  Process CreateEmpty();
  // These two are for the process that the CPU is running.
  void Touch(Process& process, std::span<const PageRun> runs);
  Process Fork(Process& parent);
  // Frees the pages and their tables, as a process does for itself.
  void Exit(Process& process);
  // Frees its directory, once the CPU has left it.
  void Reap(const Process& process);

  // Its code and data, `pages` in all.
  void TouchKernel(uint32_t pages);

 private:
  void HandlePageFault(Process& process, uint32_t address, bool is_write);
  Gfn PageOfAFile(uint32_t address);
  Gfn PageToWrite(const Process& process, uint32_t address);
  void Map(Process& process, uint32_t address, shadow::Pte entry);

  Gfn Allocate();  // And clears it.
  void Release(Gfn frame);
  void TouchFrame(Gfn frame, bool write);
  void Store(GuestAddress where, shadow::Pte entry);

  GuestMemory& memory_;
  shadow::Cpu& cpu_;
  Gfn unused_;
  std::vector<Gfn> freed_;
  std::map<Gfn, uint32_t> users_;
  std::map<uint32_t, Gfn> file_pages_;  // By address, which is the same in every process.
};

}  // namespace kvmcore::hackbench
