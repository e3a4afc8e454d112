// Goes just past each limit in docs/limits.md that has no test with a `Cap` beside its own part's.
#include <zstd.h>

#include "boot/kernel_image.h"
#include "boot/unpack.h"
#include "control/routes.h"
#include "devices/balloon/balloon.h"
#include "devices/net/card.h"
#include "devices/vsock/vsock.h"
#include "kvmcore/mmu/split_model.h"
#include "support/cap.h"
#include "support/gic.h"
#include "support/kernels.h"
#include "support/process.h"
#include "support/snapshots.h"
#include "support/sockets.h"
#include "support/testing.h"
#include "support/virtio_driver.h"

namespace kvmcore {
namespace {

struct Limits : testing::Test {
  const Cap cap;
  const ScratchDirectory files;
};

TEST_F(Limits, OfAMachine) {
  const auto create = [](MachineConfig config) {
    config.kernel = "none";
    return Machine::Create(config);
  };
  EXPECT_THAT(create({.vcpus = 256}), FailsWith("1 to 255 vCPUs"));
  EXPECT_THAT(create({.memory = 4_TiB + 1}), FailsWith("2 MiB to 4 TiB"));
  EXPECT_THAT(create({.memory = 2_MiB - 1}), FailsWith("2 MiB to 4 TiB"));
  EXPECT_THAT(create({.hotplug = HotplugConfig{4_TiB}}), FailsWith("at most 4 TiB"));
  EXPECT_THAT(create({.memory_limit = 16_MiB - 1}), FailsWith("at least 16 MiB"));
  EXPECT_THAT(create({.networks = std::vector<NetworkConfig>(32)}),
              FailsWith("at most 31 devices"));
  GuestMemory memory;
  EXPECT_THAT(Pager::Create(memory, {.size = 4_TiB + 4_KiB}), FailsWith("up to 4 TiB"));
}

TEST_F(Limits, OfAKernel) {
  const auto parse = [&](const std::string& bytes) {
    return ParseKernel(Must(InputFile::Open("kernel", files.Write("k", bytes))),
                       Architecture::kAmd64);
  };
  EXPECT_THAT(parse(Patched<uint16_t>(FakeElf(true), offsetof(Elf64_Ehdr, e_phnum), 65)),
              FailsWith("more than 64"));
  const size_t notes = sizeof(Elf64_Ehdr) + sizeof(Elf64_Phdr) + offsetof(Elf64_Phdr, p_filesz);
  EXPECT_THAT(parse(Patched(FakeElf(true), notes, 64_KiB + 1)), FailsWith("over 64 KiB of notes"));
}

TEST_F(Limits, LongOfAPackedKernel) {
  const std::string zeros(1_MiB, '\0');
  std::string frame(1_KiB, '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), zeros.data(), zeros.size(), 1));
  std::string bomb;
  for (int i = 0; i < 100'000; ++i) bomb += frame;
  EXPECT_THAT(UnpackKernel(Must(InputFile::Open("kernel", files.Write("k", bomb)))),
              FailsWith("unpacks to more than 1 GiB"));
}

TEST_F(Limits, OfDevices) {
  struct Odd final : VirtioDevice {
    explicit Odd(VirtioIdentity is) : identity(std::move(is)) {}
    VirtioIdentity Identify() const override { return identity; }
    void Serve(VirtioHost&) override {}
    VirtioIdentity identity;
  };
  GuestMemory memory;
  for (const VirtioIdentity& identity : {VirtioIdentity{"odd", 64, 1}, {"odd", 1, 65}}) {
    EXPECT_THAT(virtio::Runner::Start(std::make_shared<Odd>(identity), {memory}),
                FailsWith("from 1 to 63, 1 to 64 queues"));
  }
  absl::Status failure;
  virtio::Queue queue(memory, nullptr, {.size = 512, .ready = true}, 0, virtio::kBytesInFlight,
                      {{}, [&](const absl::Status& why) { failure = why; }, {}});
  EXPECT_FALSE(queue.Pop());
  EXPECT_THAT(failure, FailsWith("512 entries"));
  EXPECT_THAT(net::OpenCard({UserNetwork{std::vector<PortForward>(1025)}}),
              FailsWith("at most 1024 ports"));
  EXPECT_THAT(vsock::Open({std::string(97, 'x')}), FailsWith("1 to 96 bytes"));

  VirtioDriver balloon(std::make_shared<Balloon>());
  balloon.Submit(0, {balloon.Offer(std::string(4097 * sizeof(uint32_t), '\0'))});
  EXPECT_THAT(balloon.AwaitFailure(), HasSubstr("more than 4096 pages"));
  balloon.Initialize();
  balloon.Submit(2, std::vector(129, balloon.Room(1)));
  EXPECT_THAT(balloon.AwaitFailure(), HasSubstr("more than 128 ranges"));
}

TEST_F(Limits, OfTheApi) {
  EXPECT_THAT(Control::Create({.id = std::string(65, 'x')}), FailsWith("1 to 64 letters"));
  EXPECT_THAT(Control::Create({.socket = std::string(108, 'x')}), FailsWith("too long"));
  const auto control = Must(Control::Create({}));
  EXPECT_THAT(control->StartFromFile("/dev/zero"), FailsAs(Code::kOutOfRange, "1 MiB"));
  for (const auto& [route, fields] :
       {std::pair("network-interfaces", R"("host_dev_name": "t", "iface_id")"),
        {"drives", R"("path_on_host": "/dev/null", "is_root_device": false, "drive_id")"}}) {
    for (int id = 0; id <= 32; ++id) {
      const auto added = control->Call(
          {"PUT", fmt::format("/{}/{}", route, id), fmt::format(R"({{{}: "{}"}})", fields, id)});
      EXPECT_EQ(added.ok(), id < 32) << added.status();
    }
  }
  EXPECT_THAT(Execute({VmmPath(), "--http-api-max-payload-size", "16777217"}).err,
              HasSubstr("from 1 to 16777216"));
}

TEST_F(Limits, OfSnapshots) {
  const std::string label = StringOf(snapshot::Label{.magic = snapshot::kStateMagic});
  EXPECT_THAT(
      snapshot::ReadState(files.Write("state", label + StringOf(std::array{64_MiB + 1, 0_MiB}))),
      FailsAs(Code::kDataLoss, "64 MiB"));
  const auto id = [](int link) {
    return snapshot::Id{static_cast<uint8_t>(link), static_cast<uint8_t>(link >> 8)};
  };
  const auto open = [&](int link, uint64_t size) {
    const std::string parent = link == 1 ? "" : std::to_string(link - 1);
    snapshot::MemoryFooter footer = {.memory_size = size,
                                     .parent_path_size = static_cast<uint32_t>(parent.size()),
                                     .parent = id(link - 1),
                                     .label = {.magic = snapshot::kMemoryMagic, .id = id(link)}};
    footer.checksum = snapshot::Checksum({}, parent, footer);
    const std::string path = files.Write(std::to_string(link), parent + StringOf(footer));
    return link % 256 > 1 ? absl::OkStatus() : snapshot::MemoryImage::Open(path, id(link)).status();
  };
  EXPECT_THAT(open(1, 4_TiB + 4_KiB), FailsAs(Code::kDataLoss, "index"));
  for (int link = 1; link <= 256; ++link) EXPECT_OK(open(link, 4_TiB));
  EXPECT_THAT(open(257, 4_TiB), FailsWith("more than 255"));
}

TEST_F(Limits, OfAnIts) {
  Gic gic(1);
  EXPECT_THAT(Redistributors::Create(gic.memory, 4097), FailsWith("4096"));
  EXPECT_THAT(ItsGroup::Create(gic.memory, *gic.sink, std::vector<GuestAddress>(17)),
              FailsWith("1 to 16 ITSes"));
  ASSERT_TRUE(gic.driver.Run({gits::Mapc(0, 0), gits::Mapd(0, gic.driver.Itt(0), 1)}));
  EXPECT_TRUE(gic.driver.Run(gits::Mapti(0, 0, 65535, 0)));
  EXPECT_FALSE(gic.driver.Run(gits::Mapti(0, 1, 65536, 0)));
}

TEST_F(Limits, OfTheModels) {
  EXPECT_THAT(ModelSplit({.memory = 1_TiB + 4_KiB}), FailsWith("1 TiB"));
  EXPECT_THAT(Execute({VmmPath(), "sim", "cr3", "--entries", "1,2,3,4,5,6,7,8,9,10,11",
                       "--shadow-pages", "64,128,256"})
                  .err,
              HasSubstr("at most 32 points"));
}

}  // namespace
}  // namespace kvmcore
