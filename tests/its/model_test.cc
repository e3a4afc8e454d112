// Random command streams, many of them bad, against a plain model with no cache.
#include <map>
#include <random>
#include <set>

#include "support/gic.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

using namespace gits;  // NOLINT(google-build-using-namespace)

constexpr uint32_t kTargets = 3;

struct Model {
  using Key = std::pair<uint32_t, uint32_t>;

  std::optional<Lpi> Translate(Key key) const {
    if (!events.contains(key) || !collections.contains(events.at(key).second)) return std::nullopt;
    return Lpi{events.at(key).first, collections.at(events.at(key).second)};
  }
  Delivery Raise(std::optional<Lpi> lpi) {
    if (!lpi || !enabled[lpi->target]) return Delivery::kDropped;
    return pending[lpi->target].insert(lpi->intid).second ? Delivery::kPending : Delivery::kMerged;
  }
  void Move(Lpi lpi, uint32_t to) {
    if (enabled[lpi.target] && pending[lpi.target].erase(lpi.intid) != 0) Raise(Lpi{lpi.intid, to});
  }

  bool Mapd(uint32_t device, uint32_t bits, bool valid) {
    if (device > 0xffff || (valid && bits > 16)) return false;
    std::erase_if(events, [&](const auto& event) { return event.first.first == device; });
    event_counts[device] = valid ? 1 << bits : 0;
    return true;
  }
  bool Mapc(uint32_t icid, uint32_t target, bool valid) {
    if (icid >= 512 || (valid && target >= kTargets)) return false;
    collections[icid] = target;
    if (!valid) collections.erase(icid);
    return true;
  }
  bool Mapti(Key key, uint32_t intid, uint32_t icid) {
    const bool taken =
        std::ranges::any_of(events, [&](const auto& e) { return e.second.first == intid; });
    if (key.second >= event_counts[key.first] || intid < 8192 || intid > 0xffff || icid >= 512 ||
        taken)
      return false;
    return events.try_emplace(key, intid, icid).second;
  }
  bool OnEvent(Opcode opcode, Key key, uint32_t icid) {
    const std::optional<Lpi> lpi = Translate(key);
    if (!lpi || (opcode == kMovi && !collections.contains(icid))) return false;
    if (opcode == kInt) Raise(lpi);
    if ((opcode == kClear || opcode == kDiscard) && enabled[lpi->target])
      pending[lpi->target].erase(lpi->intid);
    if (opcode == kDiscard) events.erase(key);
    if (opcode == kMovi) {
      events[key].second = icid;
      Move(*lpi, collections[icid]);
    }
    return true;
  }
  bool Movall(uint32_t from, uint32_t to) {
    if (std::max(from, to) >= kTargets) return false;
    for (const uint32_t intid : std::set(pending[from])) Move({intid, from}, to);
    return true;
  }

  std::map<uint32_t, uint32_t> event_counts;
  std::map<Key, std::pair<uint32_t, uint32_t>> events;  // INTID and collection.
  std::map<uint32_t, uint32_t> collections;
  std::array<std::set<uint32_t>, kTargets> pending;
  std::array<bool, kTargets> enabled = {true, true, true};
};

struct ItsModel : testing::TestWithParam<int> {
  template <typename... Values>
  uint32_t OneOf(Values... values) {
    return std::array{static_cast<uint32_t>(values)...}[random() % sizeof...(values)];
  }

  // Applies a random command to the model, and returns it with the model's verdict.
  std::pair<Command, bool> NextCommand(uint32_t device, uint32_t event) {
    const uint32_t icid = OneOf(0, 0, 1, 1, 511, 511, 512);
    const uint32_t target = random() % (kTargets + 1);
    const bool valid = random() % 5 != 0;
    const uint32_t intid = OneOf(8191, 65535, 65536, 8192 + random() % 200, 8192 + random() % 200);
    const uint32_t bits = OneOf(1, 5, 14, 14, 17);
    const auto opcode = static_cast<Opcode>(OneOf(kMovi, kMovi, kInt, kClear, kInv, kDiscard));
    const uint32_t kind = random() % 100;
    if (kind < 3)
      return {Mapd(device, gic.driver.Itt(device % 7), bits, valid),
              model.Mapd(device, bits, valid)};
    if (kind < 10) return {Mapc(icid, target, valid), model.Mapc(icid, target, valid)};
    if (kind < 45)
      return {Mapti(device, event, intid, icid), model.Mapti({device, event}, intid, icid)};
    if (kind < 50)
      return {OnEvent(kMapi, device, event, icid), model.Mapti({device, event}, event, icid)};
    if (kind < 53) return {Movall(target, device % 4), model.Movall(target, device % 4)};
    if (kind < 55) return {OnEvent(kInvall, 0, 0, icid), model.collections.contains(icid)};
    if (kind < 57) return {Sync(target), target < kTargets};
    if (kind < 58) return {Command{0x2a}, false};
    return {OnEvent(opcode, device, event, icid), model.OnEvent(opcode, {device, event}, icid)};
  }

  void SaveResetAndRestore() const {
    const ItsState state = Must(gic.its.Save());
    const std::vector<RedistributorState> redistributors = Must(gic.sink->Save());
    gic.its.Reset();
    ASSERT_OK(gic.sink->Restore(std::vector<RedistributorState>(kTargets)));
    ASSERT_OK(gic.sink->Restore(redistributors));
    ASSERT_OK(gic.its.Restore(state));
  }

  void Meddle(uint32_t target) {
    const uint32_t kind = random() % 200;
    if (kind == 0) SaveResetAndRestore();
    if (kind < 2 || (kind < 20 && !model.enabled[target])) {
      model.enabled[target] = !model.enabled[target];
      Must(model.enabled[target]
               ? gic.sink->EnableLpis(target, Gic::kPropbaser, Gic::Pendbaser(target))
               : gic.sink->DisableLpis(target));
    } else if (kind < 40 && model.enabled[target]) {
      EXPECT_THAT(gic.TakeAll(target),
                  testing::ElementsAreArray(std::exchange(model.pending[target], {})));
    }
  }

  std::mt19937 random{static_cast<uint32_t>(GetParam())};
  Gic gic{kTargets};
  Model model;
};

TEST_P(ItsModel, Agrees) {
  int delivered = 0;
  for (int round = 0; round < 8000 && !HasFailure(); ++round) {
    const uint32_t device = OneOf(0, 2, 0xffff, 0xffff, 0x10000);
    const uint32_t event = OneOf(0, 1, 17, 8200, 0x10000);
    const auto [command, accepted] = NextCommand(device, event);
    ASSERT_EQ(gic.driver.Run(command), accepted) << round << ": " << std::hex << command[0];
    const Delivery expected = model.Raise(model.Translate({device, event}));
    ASSERT_EQ(gic.Signal(device, event), expected) << round;
    delivered += expected != Delivery::kDropped ? 1 : 0;
    Meddle(random() % kTargets);
  }
  EXPECT_GT(delivered, 300);
  const ItsStats stats = gic.its.stats();
  EXPECT_EQ(stats.hits, delivered);
  EXPECT_EQ(stats.drops, 8000 - delivered);
}

INSTANTIATE_TEST_SUITE_P(Seeds, ItsModel, testing::Values(1, 2, 3));

}  // namespace
}  // namespace kvmcore
