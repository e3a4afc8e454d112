// One ITS as its guest sees it: the registers (IHI 0069, section 12.19) and the command queue.
#pragma once

#include "its/commands.h"
#include "its/mappings.h"
#include "kvmcore/its/its.h"

namespace kvmcore {

class ItsFrame final : public Its {
 public:
  explicit ItsFrame(LpiSpace& space) : space_(space), mappings_(space) { ResetLocked(); }

  void Read(uint64_t offset, std::span<std::byte> data) override;
  void Write(uint64_t offset, std::span<const std::byte> data) override;
  absl::StatusOr<ItsState> Save() override;
  absl::Status Restore(const ItsState& state) override;
  void Reset() override;
  ItsStats stats() const override;

  // Apart from its cache's `Signal`, under the group's lock.
  Mappings& mappings() { return mappings_; }

 private:
  // These need the group's lock. Registers are taken in aligned 8-byte words.
  uint64_t ReadWord(uint64_t offset) const;
  void WriteWord(uint64_t offset, uint64_t value);
  void WriteBaser(size_t index, uint64_t value);
  void SetEnabled(bool enabled);
  void RunCommands();
  void ResetLocked();
  ItsParts Parts();

  LpiSpace& space_;
  Mappings mappings_;
  ItsState registers_;
  ItsStats command_stats_;
};

}  // namespace kvmcore
