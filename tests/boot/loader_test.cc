#include "boot/loader.h"

#include <elf.h>
#include <sys/stat.h>

#include <random>

#include "support/files.h"
#include "support/kernels.h"
#include "support/memory.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct LoaderTest : testing::Test {
  LoaderTest() { Must(memory.Create(Page(0), Pages(64_MiB / kFrameSize))); }

  absl::StatusOr<LoadedKernel> LoadFrom(const BootSource& source) {
    return LoadKernel(source, Architecture::kAmd64, memory,
                      {GuestAddress(1_MiB), GuestAddress(64_MiB), GuestAddress(3_GiB)});
  }
  absl::StatusOr<LoadedKernel> Load(const std::string& kernel, const std::string& cmdline = "") {
    return LoadFrom({files.Write("kernel", kernel), "", cmdline});
  }
  absl::StatusOr<LoadedKernel> LoadWithInitrd(uint64_t size) {
    const std::string initrd = files.Write("initrd", "i");
    std::filesystem::resize_file(initrd, size);
    return LoadFrom({files.Write("kernel", FakeBzImage()), initrd, ""});
  }

  const ScratchDirectory files;
  const std::string elf = ReadFile(GuestPath("first_instruction"));
  GuestMemory memory;
};

TEST_F(LoaderTest, TellsFormatsApartByContent) {
  const KernelImage bzimage = Must(Load(FakeBzImage())).image;
  EXPECT_EQ(bzimage.protocol, BootProtocol::kLinux64);
  EXPECT_EQ(bzimage.entry, GuestAddress(16_MiB + 0x200));
  EXPECT_EQ(Peek<uint16_t>(memory, GuestAddress(16_MiB + 4095)), 'k');
  EXPECT_TRUE(bzimage.is_linux);

  const KernelImage pvh = Must(Load(elf)).image;
  EXPECT_EQ(pvh.protocol, BootProtocol::kPvh);
  EXPECT_EQ(pvh.entry, GuestAddress(1_MiB));
  EXPECT_FALSE(pvh.is_linux);
  EXPECT_EQ(Must(Load(ReadFile(GuestPath("entry64")))).image.protocol, BootProtocol::kLinux64);
}

TEST_F(LoaderTest, TheInitrdLiesBetweenTheKernelAndItsCeiling) {
  EXPECT_EQ(Must(LoadWithInitrd(5)).initrd, (GuestRange{GuestAddress(48_MiB - 4_KiB), 5}));
  EXPECT_EQ(Must(LoadWithInitrd(24_MiB)).initrd.start, GuestAddress(24_MiB));
  EXPECT_EQ(Peek(memory, GuestAddress(24_MiB)), 'i');
  EXPECT_THAT(LoadWithInitrd(24_MiB + 1), FailsWith("would reach past 48 MiB"));
  EXPECT_THAT(LoadWithInitrd(1_TiB), FailsWith("initrd' does not fit"));
}

TEST_F(LoaderTest, TheKernelSaysHowLongACommandLineMayBe) {
  EXPECT_OK(Load(FakeBzImage(), std::string(255, 'x')));
  EXPECT_THAT(Load(FakeBzImage(), std::string(256, 'x')), FailsWith("at most 255"));
  EXPECT_THAT(Load(elf, std::string(2048, 'x')), FailsWith("at most 2047"));
  EXPECT_THAT(Load(elf, std::string("a\0b", 3)), FailsWith("NUL"));
}

TEST_F(LoaderTest, NamesWhatIsWrongWithAFile) {
  EXPECT_THAT(LoadFrom({files.path() / "no\nsuch", "", ""}), FailsWith("no\\nsuch': No such file"));
  EXPECT_THAT(LoadFrom({files.path(), "", ""}), FailsWith("not a regular file"));
  ASSERT_EQ(mkfifo((files.path() / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(LoadFrom({files.path() / "pipe", "", ""}), FailsWith("not a regular file"));
  EXPECT_THAT(Load(""), FailsWith("is empty"));
  EXPECT_THAT(Load("<html>"), FailsWith("neither a bzImage nor an ELF"));
  EXPECT_THAT(Load("\x1f\x8b\x08"), FailsWith("compressed with gzip"));
  EXPECT_THAT(Load(ReadFile("/bin/true")), FailsWith("not a kernel"));
  EXPECT_THAT(Load(Patched<uint16_t>(FakeBzImage(), 0x206, 0x0208)), FailsWith("too old"));
  EXPECT_THAT(Load(Patched<uint32_t>(FakeBzImage(), 0x260, 49_MiB)), FailsWith("at least 65 MiB"));
  EXPECT_THAT(Load(Patched<uint64_t>(FakeBzImage(), 0x258, 0)), FailsWith("must lie above"));
}

TEST_F(LoaderTest, NamesAnotherArchitecture) {
  EXPECT_THAT(Load(std::string(0x38, '\0') + "ARMd"), FailsWith("is for arm64"));
  EXPECT_THAT(Load(Patched<uint16_t>(elf, offsetof(Elf64_Ehdr, e_machine), EM_AARCH64)),
              FailsWith("is for arm64, but this host is x86-64"));
  EXPECT_THAT(Load(Patched<uint16_t>(FakeBzImage(), 0x236, 0)), FailsWith("32-bit x86"));
}

TEST_F(LoaderTest, NoticesTruncationAnywhere) {
  for (size_t size = 1; size < 4_KiB; size += 29) {
    EXPECT_THAT(Load(FakeBzImage().substr(0, size)), FailsWith("truncated")) << size;
    EXPECT_THAT(Load(elf.substr(0, size)), FailsWith("truncated")) << size;
  }
}

TEST_F(LoaderTest, ADamagedHeaderNeverWritesOutsideTheRoom) {
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    const bool use_elf = round % 2 == 0;
    const size_t offset = use_elf ? 4 + random() % 170 : 0x1f1 + random() % 0x70;
    const uint64_t value = random() >> (random() % 64);
    const auto loaded = Load(Patched(use_elf ? elf : FakeBzImage(), offset, value));
    if (!loaded.ok()) continue;
    for (const KernelImage::Segment& segment : loaded->image.segments) {
      EXPECT_GE(segment.memory.start, GuestAddress(1_MiB));
      EXPECT_LE(segment.file_size, GuestAddress(64_MiB) - segment.memory.start);
    }
  }
}

}  // namespace
}  // namespace kvmcore
