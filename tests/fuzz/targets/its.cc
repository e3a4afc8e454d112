// Plays a hostile guest against an ITS's registers, queue and tables, as `input` dictates.
#include "fuzz/targets.h"
#include "support/gic.h"

namespace kvmcore::fuzz {
namespace {

class ItsFuzzer {
 public:
  explicit ItsFuzzer(Input input) : input_(input) {
    gic_.driver.Run(
        {gits::Mapc(0, 0), gits::Mapd(0, gic_.driver.Itt(0), 4), gits::Mapti(0, 0, kFirstLpi, 0)});
  }

  uint64_t Run() {
    while (!input_.empty()) Step();
    const ItsStats stats = gic_.its.stats();
    Require(stats.hits + stats.misses == signals_);
    gic_.its.Reset();
    Require(gic_.Signal(0, 0) == Delivery::kDropped);
    return stats.commands - stats.command_errors - 3;  // Those of the constructor.
  }

 private:
  template <typename T>
  T Take() {
    return input_.Take(sizeof(T));
  }
  // Mostly small, as meaningful values are.
  uint64_t Id() {
    const auto choice = Take<uint8_t>();
    return choice < 240 ? choice % 3 : Take<uint32_t>() >> (choice % 2 * 16);
  }
  uint64_t Word() {
    return Take<uint8_t>() < 128 ? Take<uint64_t>() & (gits::kValid | 0x4000'0000'07f0'f307)
                                 : Take<uint64_t>();
  }

  gits::Command NextCommand() {
    const uint64_t opcode = Take<uint8_t>() % 17;
    if (opcode == 8)
      return gits::Command{8 | Id() << 32, Id(), gic_.driver.Itt(Id()) | gits::kValid, 0};
    return {opcode | Id() << 32, Id() | (kFirstLpi + Id()) << 32,
            Id() | Id() << 16 | (Id() != 0 ? gits::kValid : 0), Id() << 16};
  }

  void Step() {
    constexpr std::array<uint64_t, 8> kOffsets = {0, 0x80, 0x84, 0x88, 0x90, 0x100, 0x104, 0x108};
    const auto kind = Take<uint8_t>();
    if (kind < 170) {
      gic_.driver.Post({NextCommand()});
    } else if (kind < 230) {
      const uint64_t device = Id();
      gic_.Signal(device, Id());
      ++signals_;
      Require(gic_.sink->Acknowledge(kind % 2).value_or(kFirstLpi) - kFirstLpi < kLpiCount);
    } else if (kind < 240) {
      const uint64_t offset =
          kind % 2 != 0 ? Take<uint16_t>() : kOffsets[Take<uint8_t>() % kOffsets.size()];
      const uint64_t value = Word();
      gic_.its.Write(offset, BytesOf(value).first(offset % 8 != 0 ? 4 : 8));
      gic_.driver.Read(offset);
    } else if (kind < 250) {
      gic_.driver.Write<uint32_t>(gits::kCtlr, kind > 241 ? 1 : 0);
    } else if (kind < 253) {
      const std::array tables = {gic_.driver.device_table(), gic_.driver.collection_table(),
                                 GuestAddress(gic_.driver.Itt(0))};
      const GuestAddress entry = tables[kind - 250] + uint64_t{Take<uint8_t>()} % 8 * 8;
      const absl::StatusOr<ItsState> state = gic_.its.Save();
      Poke(gic_.memory, entry, Word());
      if (state.ok()) gic_.its.Restore(*state).IgnoreError();
    } else if (kind == 253) {
      gic_.sink->DisableLpis(0).IgnoreError();
    } else {
      const uint64_t propbaser = kind == 254 ? Word() : Gic::kPropbaser;
      gic_.sink->EnableLpis(0, propbaser, Word()).IgnoreError();
    }
  }

  Input input_;
  Gic gic_{2};
  uint64_t signals_ = 0;
};

}  // namespace

uint64_t FuzzIts(Input input) { return ItsFuzzer(input).Run(); }

}  // namespace kvmcore::fuzz
