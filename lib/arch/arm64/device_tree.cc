// Follows the Devicetree Specification 0.4, and Linux's bindings for each `compatible` string.
#include "arch/arm64/device_tree.h"

#include <libfdt.h>
#include <sys/random.h>

#include <array>
#include <vector>

#include <absl/functional/function_ref.h>

#include "arch/arm64/layout.h"
#include "base/status.h"
#include "devices/pl031.h"
#include "devices/pvpanic.h"
#include "kvmcore/its/its.h"

namespace kvmcore::arm64 {
namespace {

using namespace std::string_view_literals;  // NOLINT(google-build-using-namespace)

constexpr uint32_t kGicHandle = 1;
constexpr uint32_t kItsHandle = 2;
constexpr uint32_t kBusClockHandle = 3;

// The cells of an interrupt are its kind, its number and its trigger.
constexpr uint32_t kSpi = 0;
constexpr uint32_t kPpi = 1;
constexpr uint32_t kRisingEdge = 1;
constexpr uint32_t kHighLevel = 4;

// libfdt's sequential writer, which remembers its first error.
class Tree {
 public:
  Tree() {
    Check(fdt_create(blob_.data(), static_cast<int>(blob_.size())));
    Check(fdt_finish_reservemap(blob_.data()));
  }

  void Node(const std::string& name, absl::FunctionRef<void()> contents) {
    Check(fdt_begin_node(blob_.data(), name.c_str()));
    contents();
    Check(fdt_end_node(blob_.data()));
  }
  void Device(std::string_view kind, std::string_view compatible, GuestRange registers,
              absl::FunctionRef<void()> contents) {
    Node(NameOf(kind, registers.start), [&] {
      Text("compatible", compatible);
      Wide("reg", {registers.start.value(), registers.size});
      contents();
    });
  }
  static std::string NameOf(std::string_view kind, GuestAddress address) {
    return fmt::format("{}@{:x}", kind, address.value());
  }

  void Bytes(const char* name, const void* bytes, size_t size) {
    Check(fdt_property(blob_.data(), name, bytes, static_cast<int>(size)));
  }
  void Flag(const char* name) { Bytes(name, "", 0); }
  void Text(const char* name, std::string_view text) {
    const std::string terminated = fmt::format("{}{}", text, '\0');
    Bytes(name, terminated.data(), terminated.size());
  }
  void Cells(const char* name, std::vector<uint32_t> cells) {
    for (uint32_t& cell : cells) cell = cpu_to_fdt32(cell);
    Bytes(name, cells.data(), cells.size() * sizeof(uint32_t));
  }
  // Two cells each.
  void Wide(const char* name, std::vector<uint64_t> values) {
    for (uint64_t& value : values) value = cpu_to_fdt64(value);
    Bytes(name, values.data(), values.size() * sizeof(uint64_t));
  }
  void ChildCells(uint32_t address, uint32_t size) {
    Cells("#address-cells", {address});
    Cells("#size-cells", {size});
  }

  absl::StatusOr<std::string> Finish() {
    Check(fdt_finish(blob_.data()));
    if (error_ != 0) return Internal("cannot build the device tree: {}", fdt_strerror(error_));
    blob_.resize(fdt_totalsize(blob_.data()));
    return blob_;
  }

 private:
  void Check(int result) { error_ = error_ != 0 ? error_ : result; }

  std::string blob_ = std::string(kMaxDeviceTreeSize, '\0');
  int error_ = 0;
};

void AddChosen(Tree& tree, std::string_view cmdline, GuestRange initrd) {
  tree.Node("chosen", [&] {
    tree.Text("bootargs", cmdline);
    tree.Text("stdout-path", Tree::NameOf("/serial", kUart));
    if (initrd.size != 0) {
      tree.Wide("linux,initrd-start", {initrd.start.value()});
      tree.Wide("linux,initrd-end", {initrd.end().value()});
    }
    if (std::array<uint64_t, 5> seeds{}; getentropy(seeds.data(), sizeof(seeds)) == 0) {
      tree.Wide("kaslr-seed", {seeds[0]});
      tree.Wide("rng-seed", {seeds.begin() + 1, seeds.end()});
    }
  });
}

void AddCpus(Tree& tree, uint32_t vcpus) {
  tree.Node("cpus", [&] {
    tree.ChildCells(1, 0);
    for (uint32_t id = 0; id < vcpus; ++id) {
      tree.Node(fmt::format("cpu@{:x}", AffinityOf(id)), [&] {
        tree.Text("device_type", "cpu");
        tree.Text("compatible", "arm,armv8");
        tree.Cells("reg", {AffinityOf(id)});
        tree.Text("enable-method", "psci");
      });
    }
  });
  tree.Node("psci", [&] {
    tree.Text("compatible", "arm,psci-0.2");
    tree.Text("method", "hvc");
  });
  tree.Node("timer", [&] {
    tree.Text("compatible", "arm,armv8-timer");
    tree.Flag("always-on");
    // Secure, physical, virtual and the hypervisor's, as KVM has them.
    tree.Cells("interrupts", {kPpi, 13, kHighLevel, kPpi, 14, kHighLevel, kPpi, 11, kHighLevel,
                              kPpi, 10, kHighLevel});
  });
}

void AddGic(Tree& tree, uint32_t vcpus) {
  tree.Node(Tree::NameOf("interrupt-controller", kDistributor.start), [&] {
    tree.Text("compatible", "arm,gic-v3");
    tree.Wide("reg", {kDistributor.start.value(), kDistributor.size, kRedistributors.value(),
                      vcpus * kRedistributorSize});
    tree.Flag("interrupt-controller");
    tree.Cells("#interrupt-cells", {3});
    tree.Cells("phandle", {kGicHandle});
    tree.ChildCells(2, 2);
    tree.Flag("ranges");
    tree.Device("msi-controller", "arm,gic-v3-its", {kIts, Its::kWindowSize}, [&] {
      tree.Flag("msi-controller");
      tree.Cells("#msi-cells", {1});
      tree.Cells("phandle", {kItsHandle});
    });
  });
}

void AddPci(Tree& tree) {
  tree.Device("pci", "pci-host-ecam-generic", {kPciEcam, pci::RootBus::kEcamSize}, [&] {
    constexpr uint32_t kMemory32 = 0x0200'0000;
    constexpr auto kBase = static_cast<uint32_t>(kPciMemory.start.value());
    tree.Text("device_type", "pci");
    tree.ChildCells(3, 2);
    tree.Cells("bus-range", {0, 0});
    tree.Cells("ranges", {kMemory32, 0, kBase, 0, kBase, 0, kPciMemory.size});
    tree.Cells("msi-map", {0, kItsHandle, 0, 0x10000});  // Requester ids are DeviceIDs.
    tree.Flag("dma-coherent");
  });
}

void AddDevices(Tree& tree, size_t mmio_devices) {
  tree.Device("serial", "ns16550a", {kUart, Uart::kWindowSize}, [&] {
    tree.Cells("clock-frequency", {1'843'200});
    tree.Cells("interrupts", {kSpi, kUartSpi, kHighLevel});
  });
  tree.Node("bus-clock", [&] {  // No AMBA device probes without one.
    tree.Text("compatible", "fixed-clock");
    tree.Cells("#clock-cells", {0});
    tree.Cells("clock-frequency", {24'000'000});
    tree.Cells("phandle", {kBusClockHandle});
  });
  tree.Device("rtc", "arm,pl031\0arm,primecell"sv, {kClock, Pl031::kWindowSize}, [&] {
    tree.Cells("clocks", {kBusClockHandle});
    tree.Text("clock-names", "apb_pclk");
  });
  tree.Device("pvpanic", "qemu,pvpanic-mmio", {kPanic, PvPanic::kWindowSize}, [] {});
  tree.Device("vmgenid", "microsoft,vmgenid", {kGenerationId, 16},
              [&] { tree.Cells("interrupts", {kSpi, kGenerationIdSpi, kRisingEdge}); });
  for (size_t i = 0; i < mmio_devices; ++i) {
    const virtio::MmioPlace place = arch::MmioPlaceOf(i);
    tree.Device("virtio", "virtio,mmio", {place.base, virtio::MmioPlace::kWindowSize}, [&] {
      tree.Cells("interrupts", {kSpi, place.irq, kRisingEdge});
      tree.Flag("dma-coherent");
    });
  }
}

}  // namespace

absl::StatusOr<std::string> BuildDeviceTree(const arch::Platform& platform,
                                            std::string_view cmdline, GuestRange initrd) {
  Tree tree;
  tree.Node("", [&] {
    tree.Text("compatible", "linux,dummy-virt");
    tree.Text("model", "kvmcore");
    tree.ChildCells(2, 2);
    tree.Cells("interrupt-parent", {kGicHandle});
    AddChosen(tree, cmdline, initrd);
    tree.Node(Tree::NameOf("memory", kRam), [&] {
      tree.Text("device_type", "memory");
      tree.Wide("reg", {kRam.value(), platform.ram_size});
    });
    AddCpus(tree, platform.vcpus);
    AddGic(tree, platform.vcpus);
    AddPci(tree);
    AddDevices(tree, platform.mmio_devices);
  });
  return tree.Finish();
}

}  // namespace kvmcore::arm64
