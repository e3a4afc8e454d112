// Linux's Documentation/arch/x86/boot.rst gives the fields and their offsets.
#include <algorithm>
#include <array>
#include <cstring>

#include "base/bits.h"
#include "base/status.h"
#include "boot/formats.h"

namespace kvmcore {
namespace {

template <typename T, size_t kOffset>
struct Field {};

constexpr Field<uint8_t, 0x1f1> kSetupSects;
constexpr Field<uint32_t, 0x1f4> kSysSize;
constexpr Field<uint8_t, 0x201> kJumpDistance;  // From 0x202 to the header's end.
constexpr Field<uint16_t, 0x206> kVersion;
constexpr Field<uint32_t, 0x22c> kInitrdAddrMax;
constexpr Field<uint16_t, 0x236> kXloadflags;
constexpr Field<uint32_t, 0x238> kCmdlineSize;
constexpr Field<uint64_t, 0x258> kPrefAddress;
constexpr Field<uint32_t, 0x260> kInitSize;

constexpr uint16_t kFirstVersionWithXloadflags = 0x020c;
constexpr uint16_t kXlfKernel64 = 1;
constexpr uint64_t kSectorSize = 512;
constexpr uint64_t kParagraphSize = 16;
constexpr uint64_t kEntry64Offset = 0x200;

// All that the boot parameters have room for.
using Header = std::array<std::byte, 0x290>;

template <typename T, size_t kOffset>
T Get(const Header& header, Field<T, kOffset> /*field*/) {
  T value;
  std::memcpy(&value, &header[kOffset], sizeof(T));
  return value;
}

}  // namespace

absl::StatusOr<KernelImage> ParseBzImage(const InputFile& file) {
  Header header;
  RETURN_IF_ERROR(file.Read(0, header));
  if (Get(header, kVersion) < kFirstVersionWithXloadflags) {
    return InvalidArgument("{} is too old: a bzImage must be of Linux 3.8 or later", file.name());
  }
  if (!(Get(header, kXloadflags) & kXlfKernel64)) {
    return WrongArchitecture(file, "32-bit x86", Architecture::kAmd64);
  }

  const uint64_t setup_sectors = Get(header, kSetupSects) != 0 ? Get(header, kSetupSects) : 4;
  const uint64_t offset = (1 + setup_sectors) * kSectorSize;
  const uint64_t rounded_size = Get(header, kSysSize) * kParagraphSize;
  if (rounded_size <= kEntry64Offset) return InvalidArgument("{} holds no code", file.name());
  RETURN_IF_ERROR(file.CheckHolds(offset, rounded_size - (kParagraphSize - 1)));
  const uint64_t size = std::min(rounded_size, file.size() - offset);

  const GuestAddress address(Get(header, kPrefAddress));
  const size_t header_end = std::min<size_t>(0x202 + Get(header, kJumpDistance), header.size());
  return KernelImage{
      .protocol = BootProtocol::kLinux64,
      .entry = address + kEntry64Offset,
      .segments = {{offset, size, {address, std::max<uint64_t>(size, Get(header, kInitSize))}}},
      .is_linux = true,
      .max_cmdline_length = Get(header, kCmdlineSize),
      .initrd_ceiling = GuestAddress(Get(header, kInitrdAddrMax)) + 1,
      .setup_header = {header.begin() + kSetupHeaderOffset, header.begin() + header_end},
  };
}

}  // namespace kvmcore
