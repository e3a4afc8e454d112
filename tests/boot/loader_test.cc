#include "boot/loader.h"

#include <elf.h>
#include <sys/stat.h>

#include <random>

#include "boot/unpack.h"
#include "support/cap.h"
#include "support/files.h"
#include "support/kernels.h"
#include "support/memory.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct LoaderTest : testing::Test {
  LoaderTest() { Must(memory.Create(Page(0), Pages(64_MiB / kFrameSize))); }

  absl::StatusOr<LoadedKernel> LoadFrom(const BootSource& source) {
    return LoadKernel(source, host, memory,
                      {GuestAddress(host == Architecture::kAmd64 ? 1_MiB : 2_MiB),
                       GuestAddress(64_MiB), GuestAddress(3_GiB)});
  }
  absl::StatusOr<LoadedKernel> Load(const std::string& kernel, const std::string& cmdline = "") {
    return LoadFrom({files.Write("kernel", kernel), "", cmdline});
  }
  absl::StatusOr<LoadedKernel> LoadWithInitrd(uint64_t size) {
    const std::string initrd = files.Write("initrd", "i");
    std::filesystem::resize_file(initrd, size);
    return LoadFrom({files.Write("kernel", FakeBzImage()), initrd, ""});
  }

  std::string Compress(const std::string& program, const std::string& bytes) const {
    return Execute({program, "-c", files.Write("plain", bytes)}).out;
  }

  Architecture host = Architecture::kAmd64;
  const ScratchDirectory files;
  const std::string elf = FakeElf(true);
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
  EXPECT_EQ(Must(Load(FakeElf(false))).image.protocol, BootProtocol::kLinux64);
}

TEST_F(LoaderTest, TheInitrdLiesBetweenTheKernelAndItsCeiling) {
  EXPECT_EQ(Must(LoadWithInitrd(5)).initrd, (GuestRange{GuestAddress(48_MiB - 4_KiB), 5}));
  EXPECT_EQ(Must(LoadWithInitrd(24_MiB)).initrd.start, GuestAddress(24_MiB));
  EXPECT_EQ(Peek(memory, GuestAddress(24_MiB)), 'i');
  EXPECT_THAT(LoadWithInitrd(24_MiB + 1), FailsAs(Code::kResourceExhausted, "48 MiB"));
  EXPECT_THAT(LoadWithInitrd(1_TiB), FailsWith("initrd' does not fit"));
}

TEST_F(LoaderTest, TheKernelSaysHowLongACommandLineMayBe) {
  const Cap cap;
  EXPECT_OK(Load(FakeBzImage(), std::string(255, 'x')));
  EXPECT_THAT(Load(FakeBzImage(), std::string(256, 'x')), FailsWith("at most 255"));
  EXPECT_THAT(Load(Patched(FakeBzImage(), 0x238, UINT32_MAX), std::string(64_KiB, 'x')),
              FailsWith("at most 65535"));
  EXPECT_THAT(Load(elf, std::string(2048, 'x')), FailsWith("at most 2047"));
  EXPECT_THAT(Load(elf, std::string("a\0b", 3)), FailsWith("NUL"));
}

TEST_F(LoaderTest, NamesWhatIsWrongWithAFile) {
  EXPECT_THAT(LoadFrom({files.path() / "no\nsuch", "", ""}), FailsWith("no\\nsuch': No such file"));
  EXPECT_THAT(LoadFrom({files.path(), "", ""}), FailsAs(Code::kInvalidArgument, "regular file"));
  ASSERT_EQ(mkfifo((files.path() / "pipe").c_str(), 0600), 0);
  EXPECT_THAT(LoadFrom({files.path() / "pipe", "", ""}),
              FailsAs(Code::kInvalidArgument, "regular file"));
  EXPECT_THAT(Load(""), FailsAs(Code::kInvalidArgument, "empty"));
  EXPECT_THAT(Load("<html>"), FailsAs(Code::kInvalidArgument, "bzImage"));
  EXPECT_THAT(Load(Compress("xz", elf)), FailsAs(Code::kInvalidArgument, "xz"));
  EXPECT_THAT(Load(Patched<uint16_t>(elf, offsetof(Elf64_Ehdr, e_type), ET_DYN)),
              FailsAs(Code::kInvalidArgument, "kernel"));
  EXPECT_THAT(Load(Patched<uint16_t>(FakeBzImage(), 0x206, 0x0208)), FailsWith("too old"));
  EXPECT_THAT(Load(Patched<uint32_t>(FakeBzImage(), 0x260, 49_MiB)), FailsWith("at least 65 MiB"));
  EXPECT_THAT(Load(Patched<uint64_t>(FakeBzImage(), 0x258, 0)),
              FailsAs(Code::kInvalidArgument, "above"));
}

TEST_F(LoaderTest, NamesAnotherArchitecture) {
  EXPECT_THAT(Load(std::string(0x38, '\0') + "ARMd"), FailsWith("is for arm64"));
  EXPECT_THAT(Load(Patched<uint16_t>(elf, offsetof(Elf64_Ehdr, e_machine), EM_AARCH64)),
              FailsAs(Code::kInvalidArgument, "for arm64"));
  EXPECT_THAT(Load(Patched<uint16_t>(FakeBzImage(), 0x236, 0)), FailsWith("32-bit x86"));
}

std::string Zboot(const std::string& compression, const std::string& payload) {
  std::string header = std::string("MZ\0\0zimg", 8) + std::string(16, '\0') + compression;
  header.resize(4_KiB);
  return Patched<uint32_t>(Patched<uint32_t>(header, 8, 4_KiB), 12, payload.size()) + payload +
         "more";
}

TEST_F(LoaderTest, TakesAnArm64ImageInEveryWrapper) {
  host = Architecture::kArm64;
  std::string image = Patched<uint64_t>(FakeArm64Image(), 8, 512_KiB);
  for (std::minstd_rand random(1); image.size() < 1_MiB;) image += static_cast<char>(random() % 16);
  const std::string gzip = Compress("gzip", image);
  const std::string zstd = Compress("zstd", image);
  for (const std::string& file :
       {image, gzip, gzip + "signature", zstd, Zboot("gzip", gzip), Zboot("zstd22", zstd)}) {
    const GuestAddress start(2_MiB + 512_KiB);
    std::string loaded(image.size(), '\0');
    Must(memory.Write(start, std::as_bytes(std::span(loaded))));
    EXPECT_EQ(Must(Load(file)).image.entry, start);
    Must(memory.Read(start, std::as_writable_bytes(std::span(loaded))));
    EXPECT_TRUE(loaded == image);
    if (file == image) continue;
    EXPECT_THAT(Load(file.substr(0, file.size() / 2)), FailsWith("truncated"));
    EXPECT_THAT(Load(Patched<uint64_t>(file, file.size() / 2, 0)), FailsAs(Code::kDataLoss));
    EXPECT_THAT(UnpackKernel(Must(InputFile::Open("kernel", files.Write("k", file))), 512_KiB),
                FailsAs(Code::kOutOfRange, "512 KiB"));
  }
  const std::string members =
      Compress("gzip", image.substr(0, 100)) + Compress("gzip", image.substr(100));
  EXPECT_EQ(Must(Load(members)).image.segments[0].file_size, image.size());
  // A PE header at 64, with one section that runs from 4 KiB to 1 MiB.
  std::string pe = Patched<uint32_t>(
      "MZ" + image.substr(2, 58) + std::string(100, '\0') + image.substr(160), 0x3c, 64);
  pe = Patched<uint32_t>(Patched<uint32_t>(pe, 104, 1_MiB - 4_KiB), 108, 4_KiB);
  EXPECT_OK(Load(pe));
  EXPECT_THAT(Load(pe.substr(0, 1_MiB - 1)), FailsWith("truncated"));
  EXPECT_THAT(Load(Zboot("lzma", gzip)), FailsAs(Code::kInvalidArgument, "'lzma'"));
  EXPECT_THAT(Load(Patched<uint64_t>(image, 16, 0)), FailsWith("too old"));
  EXPECT_THAT(Load(Patched<uint64_t>(image, 24, 1)), FailsWith("big-endian"));
  EXPECT_THAT(Load(Patched<uint64_t>(image, 8, ~0ULL)), FailsAs(Code::kInvalidArgument, "header"));
  EXPECT_THAT(Load(FakeBzImage()), FailsAs(Code::kInvalidArgument, "for x86"));
  EXPECT_THAT(Load(Patched<uint16_t>(elf, offsetof(Elf64_Ehdr, e_machine), EM_AARCH64)),
              FailsAs(Code::kInvalidArgument, "Image"));
  host = Architecture::kAmd64;
  EXPECT_THAT(Load(gzip), FailsWith("is for arm64"));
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
