// Section numbers are those of Intel's MultiProcessor Specification 1.4.
#include "arch/x86_64/mp_table.h"

#include <vector>

#include <absl/strings/str_join.h>

#include "arch/x86_64/aml.h"
#include "arch/x86_64/layout.h"

namespace kvmcore::x86_64 {
namespace {

using aml::Checksum;
using aml::LittleEndian;

constexpr char kSpecRevision = 4;
constexpr size_t kFloatingPointerSize = 16;
constexpr size_t kMpHeaderSize = 44;

constexpr char kEnabled = 1;
constexpr char kIsaBus = 0;
constexpr char kIoApicId = 0;  // As in the MADT.

// 4.3.1. A kernel takes the model and the features from CPUID.
std::string ProcessorEntry(uint32_t apic_id) {
  constexpr char kType = 0;
  constexpr char kApicVersion = 0x14;
  constexpr char kBootstrap = 2;
  constexpr uint32_t kFamily6 = 0x600;
  constexpr uint32_t kFpuAndApic = 1 << 0 | 1 << 9;
  const char flags = apic_id == 0 ? kEnabled | kBootstrap : kEnabled;
  return std::string{kType, static_cast<char>(apic_id), kApicVersion, flags} +
         LittleEndian(kFamily6, 4) + LittleEndian(kFpuAndApic, 4) + LittleEndian(0, 8);
}

// 4.3.2
std::string BusEntry() {
  constexpr char kType = 1;
  return std::string{kType, kIsaBus} + "ISA   ";
}

// 4.3.3
std::string IoApicEntry() {
  constexpr char kType = 2;
  constexpr char kVersion = 0x11;
  return std::string{kType, kIoApicId, kVersion, kEnabled} + LittleEndian(kIoApic.value(), 4);
}

// 4.3.4: an interrupt of the bus, edge-triggered as ISA's are, on the pin of the same number.
std::string IoInterruptEntry(char irq) {
  constexpr char kType = 3;
  constexpr char kVectored = 0;
  return {kType, kVectored, 0, 0, kIsaBus, irq, kIoApicId, irq};
}

// 4.3.5: the PIC on the first CPU's LINT0, and the NMI on every CPU's LINT1.
std::vector<std::string> LocalInterruptEntries() {
  constexpr char kType = 4;
  constexpr char kNmi = 1;
  constexpr char kExtInt = 3;
  constexpr char kAllCpus = '\xff';
  return {{kType, kExtInt, 0, 0, kIsaBus, 0, 0, 0}, {kType, kNmi, 0, 0, kIsaBus, 0, kAllCpus, 1}};
}

// 4.2
std::string ConfigurationTable(const std::vector<std::string>& entries) {
  constexpr size_t kChecksumOffset = 7;
  const std::string body = absl::StrJoin(entries, "");
  std::string table = "PCMP" + LittleEndian(kMpHeaderSize + body.size(), 2) + kSpecRevision + '\0';
  table += "KVMCORE KVMCORE     ";  // The maker and the product.
  table += LittleEndian(0, 6);      // No OEM table.
  table += LittleEndian(entries.size(), 2) + LittleEndian(kLocalApic.value(), 4);
  table += LittleEndian(0, 4);  // No extended entries.
  table += body;
  table[kChecksumOffset] = Checksum(table);
  return table;
}

// 4.1
std::string FloatingPointer(GuestAddress table) {
  constexpr char kParagraphs = 1;
  constexpr size_t kChecksumOffset = 10;
  std::string pointer = "_MP_" + LittleEndian(table.value(), 4) + kParagraphs + kSpecRevision;
  pointer.resize(kFloatingPointerSize);
  pointer[kChecksumOffset] = Checksum(pointer);
  return pointer;
}

}  // namespace

std::string BuildMpTable(uint32_t vcpus) {
  std::vector<std::string> entries(vcpus);
  for (uint32_t id = 0; id < vcpus; ++id) entries[id] = ProcessorEntry(id);
  entries.push_back(BusEntry());
  entries.push_back(IoApicEntry());
  for (uint32_t irq = 0; irq < kIoApicPins; ++irq) {
    entries.push_back(IoInterruptEntry(static_cast<char>(irq)));
  }
  for (const std::string& entry : LocalInterruptEntries()) entries.push_back(entry);
  return FloatingPointer(kMpTable.start + kFloatingPointerSize) + ConfigurationTable(entries);
}

}  // namespace kvmcore::x86_64
