// The published LPI experiment from end to end: device threads signal MSIs, and a small guest takes
// the LPIs on every vCPU. An emulator's times mean nothing, so only the counts are looked at.
#include <iostream>
#include <numeric>

#include "arch/arm64/layout.h"
#include "kvmcore/its/its.h"
#include "machine/life_cycle.h"
#include "support/its_commands.h"
#include "support/memory.h"
#include "support/testing.h"

// Each vCPU begins with the address of a script in x0. That is a list of orders, each of four
// words:
//   0, counts        takes LPIs for ever, and adds one to the word at counts + 8 * INTID for each
//   1, address, value, or 2 and the same        stores 32 or 64 bits
//   3, affinity, script                         starts another vCPU
extern "C" const char kLpiTakerStart[], kLpiTakerEnd[];  // NOLINT(*-c-arrays)
asm(R"(
  .pushsection .rodata
  .balign 4
  .globl kLpiTakerStart, kLpiTakerEnd  // The linker would give local ones a single GOT entry.
kLpiTakerStart:
0:  mov  x19, x0
1:  ldp  x0, x1, [x19], 16
    ldp  x2, x3, [x19], 16
    cbz  x0, 4f
    cmp  x0, 2
    b.eq 2f
    b.hi 3f
    str  w2, [x1]
    b    1b
2:  str  x2, [x1]
    b    1b
3:  mov  x3, x2
    adr  x2, 0b
    movz x0, 0xc400, lsl 16  // PSCI's CPU_ON
    movk x0, 3
    hvc  0
    b    1b
4:  mov  x0, 0xff
    msr  icc_pmr_el1, x0
    mov  x0, 1
    msr  icc_igrpen1_el1, x0
    isb
5:  mrs  x0, icc_iar1_el1
    cmp  x0, 1023
    b.ne 6f
    wfi
    b    5b
6:  ldr  x2, [x1, x0, lsl 3]
    add  x2, x2, 1
    str  x2, [x1, x0, lsl 3]
    msr  icc_eoir1_el1, x0
    b    5b
kLpiTakerEnd:
  .popsection
)");

namespace kvmcore::arm64 {
namespace {

struct LpiShape {
  uint32_t lpis() const { return devices * events; }

  uint32_t vcpus;
  uint32_t devices;
  uint32_t events;
  uint32_t iterations;
};

class LpiTraffic {
 public:
  LpiTraffic(const LpiShape& shape, bool user_its)
      : shape_(shape), life_(board_, {.vcpus = shape.vcpus}) {
    const std::span code(kLpiTakerStart, kLpiTakerEnd);
    Must(memory_.Write(kRam, std::as_bytes(code)));
    Must(memory_.Write(kProperties, std::vector(kLpiCount, std::byte{0xa1})));
    for (uint32_t vcpu = 0; vcpu < shape.vcpus; ++vcpu) WriteScript(vcpu);

    board_ = Must(arch::BuildBoard(kvm_, *vm_,
                                   {.vcpus = shape.vcpus,
                                    .console = {},
                                    .async_page_faults = false,
                                    .user_its = user_its,
                                    .memory = memory_,
                                    .supervisor = life_}));
    for (uint32_t lpi = 0; lpi < shape.lpis(); ++lpi)
      lines_.push_back(Must(board_.wiring->NewMsiLine()));
    LoadedKernel kernel{};
    kernel.image.entry = kRam;
    kernel.boot_info = AreaOf(0);
    Must(arch::EnterKernel(board_, kernel));
    Must(life_.Start());
  }

  bool is_ready() const { return Peek(memory_, kReady) != 0; }
  std::optional<ItsStats> its_stats() const { return board_.chipset->its_stats(); }

  void Signal(uint32_t lpi) const {
    lines_[lpi]({.address = kIts + Its::kDoorbellOffset,
                 .data = lpi % shape_.events,
                 .device_id = lpi / shape_.events});
  }

  void SignalFromEveryDevice() const {
    std::vector<std::jthread> devices;
    devices.reserve(shape_.devices);
    for (uint32_t device = 0; device < shape_.devices; ++device) {
      devices.emplace_back([this, device] {
        for (uint32_t i = 0; i < shape_.iterations * shape_.events; ++i)
          Signal(device * shape_.events + i % shape_.events);
      });
    }
  }

  uint32_t TargetOf(uint32_t lpi) const { return lpi % shape_.vcpus; }
  uint64_t Taken(uint32_t lpi, uint32_t vcpu) const {
    return Peek(memory_, CountsOf(vcpu) + uint64_t{8} * (kFirstLpi + lpi));
  }

 private:
  static constexpr GuestAddress kReady = kRam + 4_KiB;
  static constexpr GuestAddress kProperties = kRam + 64_KiB;
  static constexpr GuestAddress kCommands = kRam + 128_KiB;
  static constexpr GuestAddress kDeviceTable = kRam + 192_KiB;
  static constexpr GuestAddress kCollectionTable = kRam + 256_KiB;
  static constexpr GuestAddress kEventTables = kRam + 512_KiB;

  // A vCPU has its script, its pending table and its counts.
  static GuestAddress AreaOf(uint32_t vcpu) { return kRam + 1_MiB + vcpu * 256_KiB; }
  static GuestAddress PendingTableOf(uint32_t vcpu) { return AreaOf(vcpu) + 64_KiB; }
  static GuestAddress CountsOf(uint32_t vcpu) { return AreaOf(vcpu) + 128_KiB; }

  // Returns their size.
  uint64_t WriteCommands() {
    std::vector<gits::Command> commands;
    commands.reserve(shape_.vcpus + shape_.devices + shape_.lpis());
    for (uint32_t vcpu = 0; vcpu < shape_.vcpus; ++vcpu) commands.push_back(gits::Mapc(vcpu, vcpu));
    for (uint32_t device = 0; device < shape_.devices; ++device) {
      commands.push_back(gits::Mapd(device, (kEventTables + device * 4_KiB).value(), 5));
    }
    for (uint32_t lpi = 0; lpi < shape_.lpis(); ++lpi) {
      commands.push_back(
          gits::Mapti(lpi / shape_.events, lpi % shape_.events, kFirstLpi + lpi, TargetOf(lpi)));
    }
    Must(memory_.Write(kCommands, std::as_bytes(std::span(commands))));
    return commands.size() * sizeof(gits::Command);
  }

  // Each vCPU starts the next, and the last sets up the ITS.
  void WriteScript(uint32_t vcpu) {
    std::vector<std::array<uint64_t, 4>> script;
    const auto store32 = [&](GuestAddress at, uint64_t value) {
      script.push_back({1, at.value(), value});
    };
    const auto store64 = [&](GuestAddress at, uint64_t value) {
      script.push_back({2, at.value(), value});
    };

    const GuestAddress redistributor = kRedistributors + vcpu * kRedistributorSize;
    store64(redistributor + 0x70, kProperties.value() | 15);      // GICR_PROPBASER
    store64(redistributor + 0x78, PendingTableOf(vcpu).value());  // GICR_PENDBASER
    store32(redistributor, 1);                                    // GICR_CTLR.EnableLPIs
    if (vcpu + 1 < shape_.vcpus) {
      script.push_back({3, AffinityOf(vcpu + 1), AreaOf(vcpu + 1).value()});
    } else {
      constexpr uint64_t kPagesOf64K = 0x200;
      store32(kDistributor.start, 0x12);  // Affinity routing, and group 1.
      store64(kIts + gits::kDeviceBaser, gits::kValid | kDeviceTable.value() | kPagesOf64K);
      store64(kIts + gits::kCollectionBaser, gits::kValid | kCollectionTable.value() | kPagesOf64K);
      store64(kIts + gits::kCbaser, gits::kValid | kCommands.value() | 15);
      store32(kIts + gits::kCtlr, 1);
      // A write runs only so many commands.
      const uint64_t size = WriteCommands();
      for (uint64_t end = 0; end < size;) {
        end = std::min(size, end + 16 * sizeof(gits::Command));
        store32(kIts + gits::kCwriter, end);
      }
      store64(kReady, 1);
    }
    script.push_back({0, CountsOf(vcpu).value()});
    Must(memory_.Write(AreaOf(vcpu), std::as_bytes(std::span(script))));
  }

  const LpiShape shape_;
  const Kvm kvm_ = Must(Kvm::Open());
  GuestMemory memory_;
  const SlotId ram_ = Must(memory_.Create(kRam, Pages(32_MiB / kFrameSize)));
  const std::unique_ptr<Vm> vm_ = Must(Vm::Create(kvm_, memory_));
  arch::Board board_;
  std::vector<MsiLine> lines_;
  LifeCycle life_;
};

void ExpectEveryLpiToArrive(const LpiShape& shape, bool user_its) {
  const LpiTraffic traffic(shape, user_its);
  ASSERT_TRUE(Eventually([&] { return traffic.is_ready(); }));
  traffic.SignalFromEveryDevice();

  uint64_t taken = 0;
  for (uint32_t lpi = 0; lpi < shape.lpis(); ++lpi) {
    // One more shows that it is not stuck.
    const uint32_t target = traffic.TargetOf(lpi);
    const uint64_t before = traffic.Taken(lpi, target);
    traffic.Signal(lpi);
    ASSERT_TRUE(Eventually([&] { return traffic.Taken(lpi, target) > before; })) << lpi;
    for (uint32_t vcpu = 0; vcpu < shape.vcpus; ++vcpu) {
      ASSERT_LE(traffic.Taken(lpi, vcpu), vcpu == target ? shape.iterations + 1 : 0) << lpi;
    }
    taken += traffic.Taken(lpi, target);
  }

  const uint64_t signalled = uint64_t{shape.lpis()} * (shape.iterations + 1);
  if (const std::optional<ItsStats> stats = traffic.its_stats()) {
    EXPECT_EQ(stats->hits, signalled);
    EXPECT_EQ(stats->misses + stats->drops + stats->command_errors, 0);
  }
  std::cout << fmt::format("v{}-d{}-e{}, {} ITS: {} signalled, {} taken\n", shape.vcpus,
                           shape.devices, shape.events, user_its ? "our" : "KVM's", signalled,
                           taken);
}

TEST(Arm64LpiTraffic, LongEveryPublishedShape) {
  for (const LpiShape& shape :
       {LpiShape{1, 1, 1, 10'000}, LpiShape{16, 16, 16, 100}, LpiShape{16, 16, 17, 100},
        LpiShape{64, 64, 1, 200}, LpiShape{1, 1, 17, 1000}}) {
    ExpectEveryLpiToArrive(shape, /*user_its=*/true);
    ExpectEveryLpiToArrive(shape, /*user_its=*/false);
  }
}

}  // namespace
}  // namespace kvmcore::arm64
