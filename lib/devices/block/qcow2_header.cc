#include "devices/block/qcow2_header.h"

#include <algorithm>
#include <array>

#include <boost/endian/arithmetic.hpp>

#include "base/bits.h"
#include "base/file.h"
#include "devices/block/backend.h"
#include "kvmcore/base/units.h"

namespace kvmcore::qcow2 {
namespace {

using Big32 = boost::endian::big_uint32_t;
using Big64 = boost::endian::big_uint64_t;

struct StoredHeader {
  Big32 magic;
  Big32 version;
  Big64 backing_file_offset;
  Big32 backing_file_size;
  Big32 cluster_bits;
  Big64 size;
  Big32 crypt_method;
  Big32 l1_size;
  Big64 l1_table_offset;
  std::array<std::byte, 24> refcounts_and_snapshots;
  // Version 3 adds the rest.
  Big64 incompatible_features;
  std::array<std::byte, 20> for_writers;
  Big32 header_length;
  uint8_t compression_type;
};

constexpr uint32_t kMagic = 0x5146'49fb;
constexpr uint64_t kLengthOfVersion2 = offsetof(StoredHeader, incompatible_features);
constexpr uint64_t kLeastLengthOfVersion3 = offsetof(StoredHeader, compression_type);
constexpr uint64_t kMaxFirstTableSize = 32_MiB;  // As in QEMU.

// Bits of the incompatible features. The first, "dirty", concerns only the reference counts.
constexpr int kCorrupt = 1;
constexpr int kExternalData = 2;
constexpr int kCompressionType = 3;
constexpr int kExtendedEntries = 4;

absl::Status Damaged(const ImageFile& file) {
  return DataLoss("{} has a damaged or truncated qcow2 header", file.name());
}

absl::Status ReadPart(const ImageFile& file, uint64_t offset, std::span<std::byte> bytes) {
  if (offset > file.size() || bytes.size() > file.size() - offset) return Damaged(file);
  return ReadAll(file.fd(), file.name(), offset, bytes);
}

absl::StatusOr<std::string> ReadText(const ImageFile& file, uint64_t offset, uint64_t size) {
  constexpr uint64_t kLongest = 1023;
  if (size > kLongest) return Damaged(file);
  std::string text(size, '\0');
  RETURN_IF_ERROR(ReadPart(file, offset, std::as_writable_bytes(std::span(text))));
  if (text.find('\0') != std::string::npos) return Damaged(file);
  return text;
}

absl::Status Unsupported(const ImageFile& file, std::string_view what) {
  return InvalidArgument("{} has {}, which kvmcore does not read; copy it with qemu-img convert",
                         file.name(), what);
}

absl::Status CheckFeatures(const ImageFile& file, const StoredHeader& stored) {
  const uint64_t features = stored.incompatible_features;
  if (stored.crypt_method != 0) return Unsupported(file, "encryption");
  if (HasBit(features, kCorrupt)) {
    return DataLoss("{} is marked as corrupt; repair it with qemu-img check -r all", file.name());
  }
  if (HasBit(features, kExternalData)) return Unsupported(file, "an external data file");
  if (HasBit(features, kExtendedEntries)) return Unsupported(file, "extended L2 entries");
  if (features >> (kExtendedEntries + 1) != 0) return Unsupported(file, "an unknown feature");
  const bool names_compression = HasBit(features, kCompressionType);
  if (names_compression && stored.compression_type != 1) {
    return Unsupported(file, "an unknown kind of compression");
  }
  return absl::OkStatus();
}

absl::Status CheckGeometry(const ImageFile& file, const StoredHeader& stored,
                           const Header& header) {
  if (header.cluster_bits < 9 || header.cluster_bits > 21) return Damaged(file);
  if (header.size > kMaxLayeredDiskSize) {
    return OutOfRange("{} holds a disk of over {}", file.name(), FormatSize(kMaxLayeredDiskSize));
  }
  const uint64_t entries = DivideUp(header.size, header.table_span());
  const uint64_t table_size = entries * sizeof(uint64_t);
  const bool has_its_table = entries <= stored.l1_size && table_size <= kMaxFirstTableSize &&
                             header.first_table_offset <= file.size() &&
                             table_size <= file.size() - header.first_table_offset;
  return has_its_table ? absl::OkStatus() : Damaged(file);
}

// The extensions lie between the header and `end`.
absl::StatusOr<DiskFormat> ReadBackingFormat(const ImageFile& file, uint64_t offset, uint64_t end) {
  constexpr uint32_t kEnd = 0;
  constexpr uint32_t kBackingFormat = 0xe279'2aca;
  struct {
    Big32 type;
    Big32 size;
  } extension{};
  for (; offset + sizeof(extension) <= end;
       offset += sizeof(extension) + AlignUp(extension.size, 8)) {
    RETURN_IF_ERROR(ReadPart(file, offset, WritableBytesOf(extension)));
    if (extension.type == kEnd) break;
    if (extension.type != kBackingFormat) continue;
    ASSIGN_OR_RETURN(const std::string name,
                     ReadText(file, offset + sizeof(extension), extension.size));
    if (name == "raw") return DiskFormat::kRaw;
    if (name == "qcow2") return DiskFormat::kQcow2;
    return Unsupported(file, "a backing file of the format " + Quote(name));
  }
  return DiskFormat::kDetect;
}

}  // namespace

absl::StatusOr<Header> ReadHeader(const ImageFile& file) {
  StoredHeader stored{};
  RETURN_IF_ERROR(ReadPart(file, 0, WritableBytesOf(stored)));
  if (stored.magic != kMagic) return InvalidArgument("{} is not a qcow2 image", file.name());
  const uint32_t version = stored.version;
  if (version != 2 && version != 3)
    return Unsupported(file, fmt::format("qcow version {}", version));
  if (version == 2) {
    stored.incompatible_features = 0;
    stored.header_length = kLengthOfVersion2;
  } else if (stored.header_length < kLeastLengthOfVersion3) {
    return Damaged(file);
  }
  RETURN_IF_ERROR(CheckFeatures(file, stored));

  Header header;
  header.cluster_bits = stored.cluster_bits;
  header.size = AlignDown(stored.size, kSectorSize);
  header.first_table_offset = stored.l1_table_offset;
  header.has_zero_flags = version == 3;
  header.uses_zstd = HasBit(stored.incompatible_features, kCompressionType);
  RETURN_IF_ERROR(CheckGeometry(file, stored, header));
  if (stored.backing_file_offset == 0) return header;

  const uint64_t name_offset = stored.backing_file_offset;
  ASSIGN_OR_RETURN(header.backing_file, ReadText(file, name_offset, stored.backing_file_size));
  ASSIGN_OR_RETURN(
      header.backing_format,
      ReadBackingFormat(file, stored.header_length, std::min(name_offset, header.cluster_size())));
  return header;
}

}  // namespace kvmcore::qcow2
