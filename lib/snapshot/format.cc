#include "snapshot/format.h"

#include <unistd.h>
#include <xxhash.h>

#include "base/bits.h"

namespace kvmcore::snapshot {

absl::StatusOr<Id> NewId() {
  Id id;
  if (getentropy(id.data(), id.size()) != 0) return ErrnoError("cannot get random numbers");
  return id;
}

std::string Hex(const Id& id) {
  std::string text;
  for (const uint8_t byte : id) text += fmt::format("{:02x}", byte);
  return text;
}

uint64_t Checksum(std::span<const std::byte> bytes, uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

uint64_t Checksum(std::span<const std::byte> entries, const std::string& parent_path,
                  const MemoryFooter& footer) {
  uint64_t sum = Checksum(entries);
  sum = Checksum(std::as_bytes(std::span(parent_path)), sum);
  return Checksum(BytesOf(footer).subspan(sizeof(footer.checksum)), sum);
}

absl::Status CheckLabel(const Label& label, const Magic& magic, const std::string& name) {
  if (label.magic != magic) return DataLoss("{} is truncated, or is some other kind of file", name);
  const uint32_t newest = magic == kStateMagic ? kStateVersion : kMemoryVersion;
  if (label.version >= 1 && label.version <= newest) return absl::OkStatus();
  return FailedPrecondition("{} has format version {}, and this kvmcore reads {}; use a later one",
                            name, label.version, newest);
}

}  // namespace kvmcore::snapshot
