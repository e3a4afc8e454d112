// The files in version-1.tar.xz were written once, by `vmm`, and are never to be made again. They
// are the `counter` guest with a device of each kind, and a raw diff of it.
#include <random>

#include "machine/config_rules.h"
#include "machine/saved_state.h"
#include "support/process.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct Version1 : testing::Test {
  Version1() {
    const std::string archive = KVMCORE_SOURCE_DIR "/tests/snapshot/version-1.tar.xz";
    Execute({"tar", "-xf", archive, "-C", shelf.directory.path()});
  }

  static uint64_t CountIn(const SnapshotFiles& files) {
    std::array<uint64_t, 512> page{};
    Must(ImageOf(files)->Read(4_MiB, std::as_writable_bytes(std::span(page))));
    return page[0];
  }

  const SnapshotShelf shelf;
};

TEST_F(Version1, OpensWhole) {
  const Snapshot snapshot = Must(Snapshot::Open(shelf["diff"]));
  EXPECT_OK(snapshot.Verify());
  EXPECT_EQ(snapshot.info().architecture, "x86_64");
  EXPECT_EQ(CountIn(shelf["base"]), 1077482006);
  EXPECT_EQ(CountIn(shelf["diff"]), 1087382467);
  EXPECT_THAT(snapshot.Merge(shelf["base"], MemoryFormat::kRaw),
              FailsAs(Code::kInvalidArgument, "diff"));
  EXPECT_OK(snapshot.Merge(shelf["merged"], MemoryFormat::kPacked));
  EXPECT_OK(CompareMemory(shelf["merged"], shelf["diff"]));

  const SavedState state = Must(Decode(Must(snapshot::ReadState(shelf["diff"].state)).contents));
  const MachineConfig config = snapshot.config();
  EXPECT_EQ(Must(Snapshot::Open(shelf["merged"])).info().version, 1);
  EXPECT_EQ(config.memory, 8_MiB);
  EXPECT_EQ(config.disks.at(0).path, "/tmp/disk");
  EXPECT_TRUE(config.disks.at(0).read_only && config.entropy && config.balloon && config.vsock &&
              config.hotplug);
  EXPECT_EQ(config.networks.at(0).mac, (MacAddress{2, 0, 0, 0, 0, 1}));
  EXPECT_EQ(state.devices.size(), 6);
  EXPECT_EQ(state.board.vcpus.size(), 2);
  EXPECT_EQ(Encode(Must(Decode(Encode(state)))), Encode(state));
}

TEST_F(Version1, KeepsOneQueueAndRawImagesWhateverTheDefaultsAre) {
  const MachineConfig saved = Must(Snapshot::Open(shelf["diff"])).config();
  ASSERT_EQ(saved.vcpus, 2);  // A new machine would get two queues.

  MachineConfig spelled_out = saved;  // As a program that knows of neither field gives it.
  spelled_out.disks = {{.path = "/tmp/disk", .read_only = true}};
  spelled_out.networks = {{}};

  const absl::StatusOr<Kvm> no_kvm = absl::UnavailableError("not needed");
  for (const MachineConfig& given : {saved, spelled_out}) {
    const MachineConfig restored = Must(CompleteForRestore(given, saved, no_kvm));
    EXPECT_EQ(restored.disks.at(0).queues, 1);
    EXPECT_EQ(restored.disks.at(0).format, DiskFormat::kRaw);
    EXPECT_EQ(restored.networks.at(0).queues, 1);
  }
}

TEST_F(Version1, TheCommandsReadIt) {
  const std::string diff = shelf["diff"].state.parent_path();
  EXPECT_THAT(Execute({VmmPath(), "snapshot", "info", diff}).out,
              AllOf(HasSubstr("memory        8 MiB\n"), HasSubstr("base/memory\n"),
                    HasSubstr("/tmp/disk,ro\n")));
  EXPECT_EQ(Execute({VmmPath(), "snapshot", "merge", diff, diff}).status, 0);
  remove_all(shelf["base"].state.parent_path());
  EXPECT_EQ(Execute({VmmPath(), "snapshot", "verify", diff}).out, "the snapshot is intact\n");
  FlipByte(shelf["diff"].memory, 5);
  const Outcome damaged = Execute({VmmPath(), "snapshot", "verify", diff, "--json"});
  EXPECT_EQ(damaged.status, 1);
  EXPECT_THAT(damaged.out, HasSubstr(R"("intact": false)"));
}

TEST_F(Version1, StateThatIsChangedAtRandomDecodesOrIsRefused) {
  const std::string good = Must(snapshot::ReadState(shelf["base"].state)).contents;
  std::minstd_rand random(1);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string bytes = good;
    for (int i = 0; i < 4; ++i) bytes[random() % bytes.size()] = static_cast<char>(random());
    refused += Decode(bytes).ok() ? 0 : 1;
  }
  EXPECT_THAT(refused, AllOf(testing::Gt(0), testing::Lt(300)));
}

}  // namespace
}  // namespace kvmcore
