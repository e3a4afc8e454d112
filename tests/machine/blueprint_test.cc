#include "machine/blueprint.h"

#include "base/flat_buffer.h"
#include "machine/config_rules.h"
#include "machine/saved_state.h"
#include "saved_state_generated.h"
#include "support/cap.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

MachineConfig WithEveryKind(const std::string& host) {
  const MachineConfig config = {
      .vcpus = 1,
      .disks = {{.path = host + "/disk", .read_only = true, .id = "root"}},
      .networks = {{.backend = TapNetwork{host}, .mac = MacAddress{2, 1}},
                   {.backend = UserNetwork{.forwards = {{.host_port = 1, .guest_port = 2}}}}},
      .vsock = VsockConfig{.socket = host + "/socket", .guest_cid = 9},
      .entropy = true,
      .balloon = BalloonConfig{.target = 8_MiB, .stats_interval = std::chrono::seconds(3)},
      .hotplug = HotplugConfig{.size = 1_GiB}};
  return Must(Complete(config, absl::UnavailableError("no KVM")));
}

SavedState StateOf(const MachineConfig& config) {
  const Blueprint blueprint = BlueprintOf(config);
  SavedState state;
  state.shape = blueprint.shape;
  state.former_bindings = blueprint.host.devices;
  state.board.vcpus.resize(config.vcpus);
  return state;
}

absl::StatusOr<MachineConfig> ThroughItsEncoding(const SavedState& state) {
  ASSIGN_OR_RETURN(const SavedState decoded, Decode(Encode(state)));
  MachineConfig config;
  RETURN_IF_ERROR(ApplyShape(decoded.shape, decoded.former_bindings, config));
  return config;
}

TEST(Blueprint, EveryKindOfDeviceComesBackAsItWasSaved) {
  const MachineConfig config = Must(ThroughItsEncoding(StateOf(WithEveryKind("here"))));
  EXPECT_EQ(config.disks.at(0).path, "here/disk");
  EXPECT_EQ(config.disks.at(0).id, "root");
  EXPECT_TRUE(config.disks.at(0).read_only && config.entropy);
  EXPECT_EQ(std::get<TapNetwork>(config.networks.at(0).backend).name, "here");
  EXPECT_EQ(config.networks.at(0).mac, (MacAddress{2, 1}));
  EXPECT_EQ(std::get<UserNetwork>(config.networks.at(1).backend).forwards.at(0).guest_port, 2);
  EXPECT_EQ(config.vsock.value_or(VsockConfig()).guest_cid, 9);
  EXPECT_EQ(config.balloon.value_or(BalloonConfig()).stats_interval.count(), 3);
  EXPECT_EQ(config.hotplug.value_or(HotplugConfig()).slot_size, 2_MiB);
}

TEST(Blueprint, TheShapeHoldsNothingOfTheHosts) {
  SavedState elsewhere = StateOf(WithEveryKind("elsewhere"));
  const SavedState here = StateOf(WithEveryKind("here"));
  EXPECT_NE(Encode(elsewhere), Encode(here));
  elsewhere.former_bindings = here.former_bindings;
  EXPECT_EQ(Encode(elsewhere), Encode(here));
}

TEST(Blueprint, AKindThatThisReleaseLacksIsRefusedByName) {
  SavedState state = StateOf(WithEveryKind("here"));
  const DeviceKey key = {.kind = "sound", .id = ""};
  state.shape.devices.push_back({.key = key, .settings = ""});
  state.former_bindings[key] = "";
  const absl::Status refusal = ThroughItsEncoding(state).status();
  EXPECT_TRUE(absl::IsNotFound(refusal));
  EXPECT_THAT(refusal, FailsWith("'sound'"));
}

TEST(Blueprint, AStateHasAtMost64Devices) {
  MachineConfig config = {.networks = std::vector<NetworkConfig>(65)};
  config = Must(Complete(config, absl::UnavailableError("no KVM")));
  EXPECT_TRUE(absl::IsDataLoss(ThroughItsEncoding(StateOf(config)).status()));
}

TEST(Unpack, RefusesToCopyOneStringManyTimes) {
  const Cap cap;
  const auto repeated = [](size_t times) {
    flatbuffers::FlatBufferBuilder builder;
    const auto item = saved::CreateItem(builder, 0, builder.CreateString(std::string(1_MiB, 'x')));
    builder.Finish(saved::CreateItems(builder, builder.CreateVector(std::vector(times, item))));
    const auto* bytes = reinterpret_cast<const char*>(builder.GetBufferPointer());
    return Unpack<saved::ItemsT>({bytes, builder.GetSize()}).status();
  };
  EXPECT_OK(repeated(1));
  EXPECT_TRUE(absl::IsDataLoss(repeated(10'000)));
}

}  // namespace
}  // namespace kvmcore
