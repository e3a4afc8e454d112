// Images that qemu-img has made, against what it reads from them.
#include <random>

#include "base/bits.h"
#include "support/disks.h"
#include "support/snapshots.h"
#include "support/testing.h"

namespace kvmcore {
namespace {

struct Qcow2 : testing::Test {
  // Runs of noise, text and zeros.
  Qcow2() {
    std::string bytes;
    while (bytes.size() < 5_MiB) {
      const size_t kind = random() % 3;
      for (size_t left = random() % 300'000; left > 0; --left) {
        const auto noise = static_cast<char>(random());
        bytes += std::array<char, 3>{noise, static_cast<char>('a' + noise % 2), '\0'}[kind];
      }
    }
    files.Write("source", bytes.substr(0, 5_MiB - 1536));
  }

  void Run(const std::string& script) const { RunIn(files.path(), script); }
  DiskConfig Image(const std::string& name = "image") const {
    return {.path = files.path() / name, .read_only = true, .backing_files = true};
  }

  void ExpectWhatQemuReads() {
    Run("qemu-img convert -O raw image expected");
    const std::string expected = ReadFile(files.path() / "expected");
    const auto disk = Must(OpenBackend(Image()));
    ASSERT_TRUE(ReadDisk(*disk) == expected);
    for (int i = 0; i < 50; ++i) {
      const uint64_t offset = AlignDown(random() % expected.size(), 512);
      const std::string part = expected.substr(offset, 512 * (1 + random() % 300));
      ASSERT_TRUE(ReadDisk(*disk, offset, part.size()) == part) << offset;
    }
    for (const Extent& hole : Complement(Must(disk->DataExtents()), expected.size())) {
      EXPECT_GE(expected.find_first_not_of('\0', hole.offset), hole.end());
    }
  }

  const ScratchDirectory files{kDiskDirectory};
  std::minstd_rand random{1};
};

TEST_F(Qcow2, EveryVersionClusterSizeAndCompression) {
  for (const char* options :
       {"-o compat=0.10", "-o compat=0.10 -c", "-o compat=1.1", "-o cluster_size=512",
        "-o cluster_size=512 -c", "-o cluster_size=2M -c", "-o compression_type=zstd -c",
        "-o preallocation=metadata", "-o refcount_bits=1,lazy_refcounts=on"}) {
    SCOPED_TRACE(options);
    Run(fmt::format("qemu-img convert -O qcow2 {} source image", options));
    ExpectWhatQemuReads();
  }
}

TEST_F(Qcow2, AChainWithZerosAnInnerSnapshotAndAShortBackingFile) {
  Run(R"(mkdir below
    qemu-img create -f qcow2 -F raw -b ../source below/middle 6M
    qemu-io -c 'write -P 1 100k 200k' -c 'write -z 1M 256k' below/middle
    qemu-img create -f qcow2 -F qcow2 -b below/middle image 7M
    qemu-io -c 'write -P 2 0 128k' image
    qemu-img snapshot -c earlier image
    qemu-io -c 'write -z 64k 128k' -c 'write -P 3 6500k 1k' image)");
  ExpectWhatQemuReads();
  EXPECT_EQ(Must(OpenBackend(Image()))->stamps().size(), 3);
  EXPECT_THAT(OpenBackend({.path = Image().path, .read_only = true}),
              FailsAs(Code::kPermissionDenied, "below/middle"));
}

TEST_F(Qcow2, ALoopOfBackingFilesIsRefused) {
  Run("qemu-img create -f qcow2 -u -F qcow2 -b ./image image 1M");
  EXPECT_THAT(OpenBackend(Image()), FailsAs(Code::kOutOfRange, "16"));
}

TEST_F(Qcow2, TheFormatOfAWritableImageIsNeverGuessed) {
  Run("qemu-img convert -O qcow2 source image");
  const std::filesystem::path path = Image().path;
  EXPECT_THAT(OpenBackend({path}), FailsAs(Code::kInvalidArgument, "overlay"));
  EXPECT_TRUE(ReadDisk({.path = path, .format = DiskFormat::kRaw}).starts_with(ReadFile(path)));
  EXPECT_TRUE(ReadDisk({.path = path, .overlay = true}) == ReadFile(files.path() / "source"));
  EXPECT_THAT(
      OpenBackend({.path = Image("source").path, .overlay = true, .format = DiskFormat::kQcow2}),
      FailsWith("not a qcow2 image"));
}

TEST_F(Qcow2, WhatItCannotReadIsRefusedByName) {
  const std::array<std::pair<const char*, const char*>, 5> cases = {{
      {"qcow2 -o extended_l2=on", "extended L2"},
      {"qcow2 -o data_file=data", "external data"},
      {"qcow2 --object secret,id=s,data=x -o encrypt.format=aes,encrypt.key-secret=s",
       "encryption"},
      {"qcow", "version 1"},
      {"vmdk", "vmdk"},
  }};
  for (const auto& [options, name] : cases) {
    Run(fmt::format("qemu-img create -f {} image 1M", options));
    EXPECT_THAT(OpenBackend(Image()), FailsAs(Code::kInvalidArgument, name));
  }
}

TEST_F(Qcow2, ADownloadThatWasCutShortGivesErrorsAndNeverZeros) {
  for (const char* options : {"", "-c"}) {
    Run(fmt::format("qemu-img convert -O qcow2 {} source image; truncate -s 1M image", options));
    const auto disk = Must(OpenBackend(Image()));
    std::vector<std::byte> bytes(disk->size());
    EXPECT_THAT(disk->Read(0, BufferOf(bytes)), FailsAs(Code::kDataLoss, "truncated"));
  }
  Run("truncate -s 1000 image");
  EXPECT_THAT(OpenBackend(Image()), FailsAs(Code::kDataLoss, "truncated"));
}

}  // namespace
}  // namespace kvmcore
