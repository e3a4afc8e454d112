#include <fstream>
#include <future>

#include "kvmcore/machine/machine.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

MachineConfig Guest(const std::string& name, const std::string& cmdline = "") {
  return {.kernel = GuestPath(name), .cmdline = cmdline, .memory = 16_MiB};
}

std::string OutputOf(MachineConfig config) {
  std::string output;
  config.console.on_output = [&](std::string_view text) { output += text; };
  EXPECT_EQ(Must(Must(Machine::Create(config))->Run()), StopReason::kPowerOff);
  return output;
}

uint64_t Count(Machine& machine) {
  // The guest's writes are invisible to ThreadSanitizer, so this plain read is no race to it.
  return Peek(machine.memory(), GuestAddress(4_MiB));
}

bool Advances(Machine& machine) {
  return Eventually([&, before = Count(machine)] { return Count(machine) > before; });
}

bool StandsStill(Machine& machine) {
  const uint64_t before = Count(machine);
  Dawdle();
  return Count(machine) == before;
}

TEST(Machine, TheGuestSeesWhatItWasGiven) {
  const ScratchDirectory files;
  MachineConfig config = Guest("report", "a \"b c\"");
  config.initrd = files.Write("initrd", "payload");
  EXPECT_EQ(OutputOf(config), "cmdline a \"b c\"\ninitrd payload\nram 0K-640K\nram 1024K-16384K\n");
}

TEST(Machine, MemoryGoesAroundTheHole) {
  for (const auto& [size, ending] : std::vector<std::pair<uint64_t, std::string>>{
           {2_MiB + 1, "ram 1024K-2052K\n"},
           {3_GiB, "ram 1024K-3145728K\n"},
           {3_GiB + 4_KiB, "ram 1024K-3145728K\nram 4194304K-4194308K\n"},
           {5_GiB, "ram 1024K-3145728K\nram 4194304K-6291456K\n"}}) {
    MachineConfig config = Guest("report");
    config.memory = size;
    EXPECT_THAT(OutputOf(config), testing::EndsWith(ending));
  }
}

TEST(Machine, SaysWhyItStopped) {
  const auto run = [](const char* how) {
    return Must(Must(Machine::Create(Guest("stop", how)))->Run());
  };
  EXPECT_EQ(run("power"), StopReason::kPowerOff);
  EXPECT_EQ(run("acpi"), StopReason::kReboot);
  EXPECT_EQ(run("keyboard"), StopReason::kReboot);
  EXPECT_EQ(run("register"), StopReason::kReboot);
  EXPECT_EQ(run("triple"), StopReason::kTripleFault);
  EXPECT_EQ(run("v, for pvpanic"), StopReason::kPanic);
}

TEST(Machine, DevicesOnMmioAreNamedOnTheCommandLine) {
  MachineConfig config = Guest("report", "pci=off -- init");
  config.entropy = true;
  EXPECT_THAT(OutputOf(config),
              testing::ContainsRegex("pci=off +virtio_mmio.device=4K@0x[0-9a-f]+:5 -- init\n"));
}

TEST(Machine, NoTwoDisksShareAnId) {
  const ScratchDirectory files;
  const std::string image = files.Write("image", "x");
  MachineConfig config = Guest("stop");
  config.disks = {{.path = image, .read_only = true},
                  {.path = image, .read_only = true, .id = "disk0"}};
  EXPECT_EQ(Must(Machine::Create(config))->config().disks[0].id, "disk1");
  config.disks[0].id = "disk0";
  EXPECT_THAT(Machine::Create(config), FailsWith("the id 'disk0'"));
}

TEST(Machine, RefusesWhatIsOutOfBounds) {
  const auto create = [](uint32_t vcpus, uint64_t memory) {
    return Machine::Create({.kernel = GuestPath("stop"), .vcpus = vcpus, .memory = memory});
  };
  EXPECT_THAT(create(0, 2_MiB), FailsWith("1 to 255 vCPUs, not 0"));
  EXPECT_THAT(create(256, 2_MiB), FailsWith("1 to 255 vCPUs, not 256"));
  EXPECT_THAT(create(1, 0), FailsWith("2 MiB to 4 TiB"));
  EXPECT_THAT(create(1, ~uint64_t{0}), FailsWith("2 MiB to 4 TiB"));
  EXPECT_EQ(Must(Must(create(kMaxVcpus, 2_MiB))->Run()), StopReason::kPowerOff);

  MachineConfig config = Guest("stop");
  config.kick_signal = SIGKILL;
  EXPECT_THAT(Must(Machine::Create(config))->Run(), FailsAs(Code::kInvalidArgument, "kick"));
}

TEST(Machine, PausesResumesAndStops) {
  const auto machine = Must(Machine::Create(Guest("counter")));
  EXPECT_EQ(machine->state(), MachineState::kCreated);
  machine->Pause();
  ASSERT_OK(machine->Start());
  EXPECT_THAT(machine->Start(), FailsAs(Code::kFailedPrecondition));
  for (int round = 0; round < 3; ++round) {
    EXPECT_EQ(machine->state(), MachineState::kPaused);
    EXPECT_TRUE(StandsStill(*machine));
    machine->Resume();
    EXPECT_EQ(machine->state(), MachineState::kRunning);
    EXPECT_TRUE(Advances(*machine));
    machine->Pause();
    machine->Pause();
  }
  machine->Stop();
  EXPECT_EQ(Must(machine->Wait()), StopReason::kStopped);
  EXPECT_EQ(machine->state(), MachineState::kStopped);
}

TEST(Machine, TakesOrdersFromManyThreadsAtOnce) {
  MachineConfig config = Guest("counter");
  config.vcpus = 3;
  const auto machine = Must(Machine::Create(config));
  auto run = std::async(std::launch::async, [&] { return machine->Run(); });
  EXPECT_TRUE(Advances(*machine));
  const auto toggle = [&] {
    for (int round = 0; round < 300; ++round) {
      machine->Pause();
      machine->Resume();
      std::this_thread::yield();
    }
  };
  {
    const std::array callers = {std::jthread(toggle), std::jthread(toggle), std::jthread(toggle)};
  }
  EXPECT_TRUE(Advances(*machine));
  machine->Stop();
  EXPECT_EQ(Must(run.get()), StopReason::kStopped);
}

TEST(Machine, AVcpuThreadMayPauseAndStopIt) {
  std::unique_ptr<Machine> machine;
  MachineConfig config = Guest("counter");
  config.vcpus = 2;
  config.console.on_output = [&](std::string_view text) {
    if (text == "c") machine->Pause();
    if (text == "\n") machine->Stop();
  };
  machine = Must(Machine::Create(config));
  ASSERT_OK(machine->Start());
  EXPECT_TRUE(Eventually([&] { return machine->state() == MachineState::kPaused; }));
  machine->Resume();
  EXPECT_EQ(Must(machine->Wait()), StopReason::kStopped);
  EXPECT_EQ(Count(*machine), 0);
}

TEST(Machine, TwoRunAtOnce) {
  const auto first = Must(Machine::Create(Guest("counter")));
  auto second = Must(Machine::Create(Guest("counter")));
  ASSERT_OK(first->Start());
  ASSERT_OK(second->Start());
  EXPECT_TRUE(Advances(*first) && Advances(*second));
  first->Pause();
  EXPECT_TRUE(StandsStill(*first) && Advances(*second));
  first->Resume();
  second.reset();
  EXPECT_TRUE(Advances(*first));
}

// Descriptors, threads, mappings and mapped bytes.
std::array<uint64_t, 4> Holdings() {
  const auto entries = [](const char* path) -> uint64_t {
    return std::distance(std::filesystem::directory_iterator(path), {});
  };
  return {entries("/proc/self/fd"), entries("/proc/self/task"),
          static_cast<uint64_t>(std::ranges::count(ReadFile("/proc/self/maps"), '\n')),
          std::stoull(ReadFile("/proc/self/statm"))};
}

// A sanitizer maps memory of its own as it goes, so only the release build runs these.
void ExpectNoLeaks(int cycles) {
  const auto cycle = [] {
    MachineConfig config = Guest("stop");
    config.vcpus = 2;
    EXPECT_EQ(Must(Must(Machine::Create(config))->Run()), StopReason::kPowerOff);
  };
  for (int i = 0; i < 10; ++i) cycle();  // Fills libc's caches of stacks and arenas.
  Dawdle();
  const auto before = Holdings();
  for (int i = 0; i < cycles; ++i) cycle();
  Dawdle();
  EXPECT_EQ(Holdings(), before);
}

TEST(Footprint, CyclesLeakNothing) { ExpectNoLeaks(30); }
TEST(Footprint, LongThousandCyclesLeakNothing) { ExpectNoLeaks(1000); }

}  // namespace
}  // namespace kvmcore
