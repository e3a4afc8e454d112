// The model beside KVM's own shadow MMU, on the switches that Linux really made. It needs a lab
// that was started with LAB_SHADOW_PAGING=1.
#include <iostream>

#include "mmu/switch_model.h"
#include "support/shell_guest.h"
#include "support/testing.h"
#include "support/traces.h"

namespace kvmcore {
namespace {

struct MmuWork {
  MmuWork operator-(const MmuWork& other) const {
    return {.exits = exits - other.exits,
            .faults = faults - other.faults,
            .shadow_pages = shadow_pages - other.shadow_pages};
  }

  double exits;
  double faults;
  double shadow_pages;  // That were made.
};

struct TracedRun {
  double cr3_loads;
  MmuWork modelled;
  MmuWork counted;
};

class RealShadowMmu : public testing::Test {
 protected:
  RealShadowMmu() {
    guest_.Run("cat /dev/vdb >/ring; chmod +x /ring; mount -t tracefs none /sys/kernel/tracing");
    guest_.Run("cd /sys/kernel/tracing; echo 0 >tracing_on; echo sched_switch >set_event");
  }

  TracedRun Trace(int processes, int laps) {
    guest_.Run("echo >trace");
    const MmuWork before = KvmsCounters();
    guest_.Run(fmt::format("echo 1 >tracing_on; /ring {} {}; echo 0 >tracing_on", processes, laps));
    const MmuWork counted = KvmsCounters() - before;
    guest_.Run("(cat trace; head -c 1 /dev/zero) | dd of=/dev/vda bs=64k conv=fsync status=none");

    const std::string disk = ReadFile(trace_disk_);
    const auto model = Must(shadow::SwitchModel::Create(
        {.mode = ShadowMode::kPreviousRoots, .tlb_survives_exits = true}));
    for (const TaskSwitch& event : ParseTrace(disk.substr(0, disk.find('\0'))))
      Must(model->Switch(event));
    const Cr3Counts total = model->Total();
    const MmuWork modelled = {.exits = static_cast<double>(total.exits()),
                              .faults = static_cast<double>(total.exits() - total.cr3_exits),
                              .shadow_pages = static_cast<double>(model->shadow_pages_created())};
    Print(fmt::format("{} processes, {} laps", processes, laps), modelled, counted, 1);
    return {.cr3_loads = static_cast<double>(total.cr3_loads),
            .modelled = modelled,
            .counted = counted};
  }

  static void Print(const std::string& what, const MmuWork& modelled, const MmuWork& counted,
                    double per) {
    std::cout << fmt::format(
        "{}, modelled and counted: exits {:.2f} {:.2f}, faults {:.2f} {:.2f}, shadow pages {:.2f} "
        "{:.2f}\n",
        what, modelled.exits / per, counted.exits / per, modelled.faults / per,
        counted.faults / per, modelled.shadow_pages / per, counted.shadow_pages / per);
  }

 private:
  MachineConfig Config() const {
    MachineConfig config = ShellGuest::Config();
    config.disks = {{.path = trace_disk_}, {.path = GuestPath("ring"), .read_only = true}};
    return config;
  }

  // Less the exits that the host's interrupts and the console cause.
  MmuWork KvmsCounters() {
    const MachineStats stats = guest_.machine().stats();
    const auto vcpus = [&](const char* name) {
      return static_cast<double>(stats.kvm_vcpus.at(name));
    };
    return {.exits = vcpus("exits") - vcpus("irq_exits") - vcpus("io_exits"),
            .faults = vcpus("pf_taken"),
            .shadow_pages = static_cast<double>(stats.kvm_vm.at("mmu_cache_miss"))};
  }

  const ScratchDirectory files_;
  const std::string trace_disk_ = files_.Write("trace", std::string(4_MiB, '\0'));
  ShellGuest guest_{Config()};
};

TEST_F(RealShadowMmu, LongCountsWhatTheModelPredicts) {
  ASSERT_EQ(ReadFile("/sys/module/kvm_amd/parameters/npt"), "N\n");
  Trace(20, 200);  // So that the kernel's own pages have their shadows.
  const TracedRun short_run = Trace(20, 20);
  const TracedRun long_run = Trace(20, 200);
  const TracedRun wide_run = Trace(80, 5);

  // Differences leave out what the shell and the start of the program cost.
  const double loads = long_run.cr3_loads - short_run.cr3_loads;
  const MmuWork modelled_switching = long_run.modelled - short_run.modelled;
  const MmuWork counted_switching = long_run.counted - short_run.counted;
  Print("each further switch", modelled_switching, counted_switching, loads);
  const MmuWork modelled_forking = wide_run.modelled - short_run.modelled;
  const MmuWork counted_forking = wide_run.counted - short_run.counted;
  Print("each further process", modelled_forking, counted_forking, 60);

  const auto is_within_twice = AllOf(testing::Gt(0.5), testing::Lt(2));
  EXPECT_THAT(counted_switching.exits / modelled_switching.exits, is_within_twice);
  EXPECT_THAT(counted_forking.shadow_pages / modelled_forking.shadow_pages, is_within_twice);
}

}  // namespace
}  // namespace kvmcore
