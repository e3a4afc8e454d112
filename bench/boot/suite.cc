// From process start to the guest's first instruction, beside QEMU's microvm.
#include "harness/suite.h"

#include <fcntl.h>

#include <sstream>

#include <fmt/core.h>

#include "harness/stopwatch.h"
#include "kvmcore/base/units.h"
#include "support/files.h"
#include "support/process.h"

namespace kvmcore::bench {
namespace {

constexpr uint64_t kGuestMemory = 128_MiB;

// Resident pages that no other process shares, outside the mapping that is the guest's RAM.
double PrivateMebibytes(pid_t pid) {
  std::istringstream smaps(ReadFile(fmt::format("/proc/{}/smaps", pid)));
  bool is_guest = false;
  uint64_t total_kib = 0;
  for (std::string line; std::getline(smaps, line);) {
    std::string field;
    uint64_t kib = 0;
    std::istringstream(line) >> field >> kib;
    if (field == "Size:") is_guest = kib * 1_KiB == kGuestMemory;
    if (!is_guest && (field == "Private_Clean:" || field == "Private_Dirty:")) total_kib += kib;
  }
  return static_cast<double>(total_kib) / 1024;
}

void TimeStart(benchmark::State& state, const std::vector<std::string>& command) {
  const Fd no_input(open("/dev/null", O_RDONLY | O_CLOEXEC));
  for ([[maybe_unused]] auto iteration : state) {
    const Stopwatch stopwatch;
    Process process(command, no_input.get());
    process.AwaitOutput();
    state.SetIterationTime(stopwatch.Seconds());
    state.counters["private"] = PrivateMebibytes(process.pid());
  }
}

void Ours(benchmark::State& state) {
  TimeStart(state,
            {VmmPath(), "run", "--kernel", GuestPath("first_instruction"), "--memory", "128"});
}

// The guest is QEMU's firmware, with the same instructions at the reset vector. So QEMU runs no
// boot code, which a software backend would make unfairly slow.
void Qemu(benchmark::State& state) {
  std::string firmware(64_KiB, '\0');
  firmware.replace(64_KiB - 16, 7, "\xba\xf8\x03\xee\xf4\xeb\xfd");
  const ScratchDirectory files;
  TimeStart(
      state,
      {"qemu-system-x86_64", "-machine", "microvm,x-option-roms=off,pit=off,pic=off,rtc=off",
       "-accel", "kvm", "-cpu", "host", "-m", "128", "-nodefaults", "-no-user-config", "-nic",
       "none", "-display", "none", "-serial", "stdio", "-bios", files.Write("firmware", firmware)});
}

}  // namespace

void RegisterBenchmarks(bool quick) {
  for (auto* benchmark : {Register("vmm", Ours), Register("qemu", Qemu)}) {
    benchmark->UseManualTime()
        ->Iterations(1)
        ->Repetitions(quick ? 11 : 101)
        ->Unit(benchmark::kMillisecond);
  }
}

std::vector<Table> Tabulate(const Results& results) {
  return {
      {"Start-up",
       "From spawning the process to the first byte that a 1-vCPU, 128 MiB guest sends, and the\n"
       "private memory beyond the guest's at that moment. The baseline is QEMU's microvm.",
       {{"start-vs-qemu", results.Get("vmm") * 1e3, results.Get("qemu") * 1e3, "ms", Better::kLower,
         5},
        {"private-memory-vs-qemu", results.Get("vmm", "private"), results.Get("qemu", "private"),
         "MiB"}}}};
}

}  // namespace kvmcore::bench
