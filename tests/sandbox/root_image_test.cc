// Each form in which a root can be given, against what its SquashFS image then holds.
#include "sandbox/images/root_image.h"

#include "sandbox/images/entry_reader.h"
#include "store/digest.h"
#include "support/files.h"
#include "support/layer.h"
#include "support/process.h"
#include "support/testing.h"

namespace kvmcore::sandbox {
namespace {

using Listing = std::map<std::string, std::string>;
using Layers = std::vector<std::vector<TarEntry>>;
using enum TarEntry::Type;
using testing::Contains;
using testing::Key;
using testing::Pair;

constexpr auto kOwnArchitecture = kOnArm64 ? "arm64" : "amd64";

std::string DescribeEntry(EntryReader& reader, const EntryReader::Entry& entry) {
  if (!entry.hard_link.empty()) return "= " + entry.hard_link;
  const Libarchive& lib = Libarchive::Get();
  if (const char* link = lib.archive_entry_symlink(entry.attributes))
    return fmt::format("-> {}", link);
  std::string text =
      fmt::format("{:o} {}:{}", lib.archive_entry_mode(entry.attributes),
                  lib.archive_entry_uid(entry.attributes), lib.archive_entry_gid(entry.attributes));
  const char* name = nullptr;
  const void* value = nullptr;
  size_t size = 0;
  lib.archive_entry_xattr_reset(entry.attributes);
  if (lib.archive_entry_xattr_next(entry.attributes, &name, &value, &size) == ARCHIVE_OK) {
    text += fmt::format(" {}={}", name, std::string_view(static_cast<const char*>(value), size));
  }
  const std::string_view data = Must(reader.ReadSome());
  return data.empty() ? text : fmt::format("{} {}", text, data);
}

class RootImages : public testing::Test {
 protected:
  absl::StatusOr<RootImage> Convert(const std::string& name) const {
    return RootImage::For(shelf_, {.root = files_.path() / name});
  }

  Listing List(const std::string& name) const {
    const Outcome tar = Execute({"sqfs2tar", Must(Convert(name)).path});
    const auto reader = Must(EntryReader::Open(files_.Write("listed", tar.out)));
    Listing listing;
    while (const std::optional<EntryReader::Entry> entry = Must(reader->Next())) {
      listing[entry->path] = DescribeEntry(*reader, *entry);
    }
    return listing;
  }

  void Shell(const std::string& script) const {
    const Outcome outcome = Execute({"env", "--chdir", files_.path(), "sh", "-ec", script});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
  }

  // Returns a descriptor's fields, in JSON.
  std::string AddBlob(const std::string& type, const std::string& bytes) const {
    Must(store::LoadDigests());
    const std::string hash = store::Hex(store::Sha256(bytes));
    create_directories(files_.path() / "oci/blobs/sha256");
    files_.Write("oci/blobs/sha256/" + hash, bytes);
    return fmt::format(
        R"("mediaType": "application/vnd.oci.image.{}", "digest": "sha256:{}", "size": {})", type,
        hash, bytes.size());
  }

  // Adds an image to the layout "oci".
  void AddImage(const Layers& layers, const std::string& tag = "latest",
                const std::string& config = "{}", const char* architecture = kOwnArchitecture) {
    std::string descriptors;
    std::string hashes;
    for (const std::vector<TarEntry>& layer : layers) {
      const char* comma = descriptors.empty() ? "" : ",";
      descriptors += fmt::format("{}{{{}}}", comma, AddBlob("layer.v1.tar", TarOf(layer)));
      hashes += fmt::format(R"({}"sha256:{}")", comma, store::Hex(store::Sha256(TarOf(layer))));
    }
    const std::string described = fmt::format(
        R"({{"os": "linux", "architecture": "{}", "config": {}, "rootfs": {{"type": "layers", "diff_ids": [{}]}}}})",
        architecture, config, hashes);
    const std::string manifest =
        fmt::format(R"({{"schemaVersion": 2, "config": {{{}}}, "layers": [{}]}})",
                    AddBlob("config.v1+json", described), descriptors);
    manifests_ +=
        fmt::format(R"({}{{{}, "annotations": {{"org.opencontainers.image.ref.name": "{}"}}}})",
                    manifests_.empty() ? "" : ",", AddBlob("manifest.v1+json", manifest), tag);
    files_.Write("oci/oci-layout", R"({"imageLayoutVersion": "1.0.0"})");
    files_.Write("oci/index.json",
                 fmt::format(R"({{"schemaVersion": 2, "manifests": [{}]}})", manifests_));
  }

  const ScratchDirectory files_;
  const Shelf shelf_ = Must(Shelf::Open(files_.path() / "shelf"));
  std::string manifests_;
};

TEST_F(RootImages, KeepAllThatAFileHas) {
  const std::string long_name = std::string(200, 'n') + "\xff";
  files_.Write(
      "root.tar",
      TarOf({{.path = "./etc/", .type = kDirectory, .mode = 01730, .owner = 5, .group = 6},
             {.path = "/su",
              .text = "a",
              .mode = 06755,
              .attribute = {"security.capability", "\x01=\n"}},
             {.path = "su2", .type = kHardLink, .text = "./su"},
             {.path = "etc/owned", .owner = 100'000, .group = 7, .attribute = {"user.a", "b"}},
             {.path = "etc/plain", .attribute = {"trusted.overlay.redirect", "/"}},
             {.path = "link", .type = kLink, .text = "../nowhere"},
             {.path = "null", .type = kDevice},
             {.path = ".wh.is-only-a-name"},
             {.path = "unlisted/" + long_name}}));
  EXPECT_EQ(List("root.tar"), (Listing{{"etc/", "41730 5:6"},
                                       {"su", "106755 0:0 security.capability=\x01=\n a"},
                                       {"su2", "= su"},
                                       {"etc/owned", "100644 100000:7 user.a=b"},
                                       {"etc/plain", "100644 0:0"},
                                       {"link", "-> ../nowhere"},
                                       {"null", "20644 0:0"},
                                       {".wh.is-only-a-name", "100644 0:0"},
                                       {"unlisted/", "40755 0:0"},
                                       {"unlisted/" + long_name, "100644 0:0"}}));
}

TEST_F(RootImages, LaterLayersReplaceAndHide) {
  AddImage({{{.path = "gone/a"},
             {.path = "opaque/old"},
             {.path = "first", .text = "old"},
             {.path = "second", .type = kHardLink, .text = "first"},
             {.path = "was-a-directory/a"},
             {.path = "usr/lib/", .type = kDirectory},
             {.path = "lib", .type = kLink, .text = "/usr/lib"}},
            {{.path = ".wh.gone"},
             {.path = "opaque/new"},
             {.path = "opaque/.wh..wh..opq"},
             {.path = "first", .text = "new"},
             {.path = "was-a-directory"},
             {.path = "lib/through"}}});
  EXPECT_THAT(
      List("oci"),
      ElementsAre(Pair("first", "100644 0:0 new"), Pair("lib", "-> /usr/lib"), Key("opaque/"),
                  Key("opaque/new"), Pair("second", "100644 0:0 old"), Key("usr/"), Key("usr/lib/"),
                  Key("usr/lib/through"), Key("was-a-directory")));
}

TEST_F(RootImages, ALayerCannotWriteOutside) {
  const ScratchDirectory outside;
  files_.Write("links.tar", TarOf({{.path = "up", .type = kLink, .text = "../../.."},
                                   {.path = "up/a"},
                                   {.path = "out", .type = kLink, .text = outside.path()},
                                   {.path = "out/b"}}));
  EXPECT_THAT(List("links.tar"), AllOf(Contains(Key("a")), Contains(Key(testing::EndsWith("/b")))));
  EXPECT_TRUE(is_empty(outside.path()));

  const auto convert = [&](const std::vector<TarEntry>& entries) {
    return Convert(files_.Write("bad.tar", TarOf(entries)));
  };
  EXPECT_THAT(convert({{.path = "a/../../b"}}), FailsWith("leads out"));
  EXPECT_THAT(convert({{.path = "a", .type = kHardLink, .text = outside.Write("secret", "")}}),
              FailsWith("no file of the image"));
  EXPECT_THAT(convert({{.path = "a", .type = kLink, .text = "a"}, {.path = "a/b"}}),
              FailsWith("not a directory"));
  std::string deep;
  for (int i = 0; i < 256; ++i) deep += "d/";
  EXPECT_THAT(convert({{.path = deep + "a"}}), FailsWith("255 directories"));
}

TEST_F(RootImages, EveryFormOfAContainerImageGivesTheSame) {
  AddImage(
      {{{.path = "etc/a", .text = "1"}, {.path = "etc/b"}}, {{.path = "etc/.wh.b"}}}, "latest",
      R"({"Entrypoint": ["tini", "--"], "Cmd": ["sh"], "Env": ["A=1"], "User": "u:g", "WorkingDir": "/w"})");
  Shell(
      "tar -cf oci.tar -C oci .; skopeo copy -q oci:oci docker-archive:saved.tar:some/name:1; "
      "skopeo copy -q oci:oci oci-archive:gzipped.tar; "
      "skopeo copy -q --dest-compress-format zstd oci:oci oci:zstd; gzip -k saved.tar");
  const RootImage first = Must(Convert("oci"));
  EXPECT_THAT(List("oci"), ElementsAre(Key("etc/"), Key("etc/a")));
  for (const char* form : {"oci/", "oci:latest", "oci.tar", "gzipped.tar", "zstd", "saved.tar.gz",
                           "saved.tar:name:1"}) {
    const RootImage image = Must(Convert(form));
    EXPECT_EQ(image.path, first.path) << form;
    EXPECT_THAT(image.config.CommandWith({}), ElementsAre("tini", "--", "sh"));
    EXPECT_THAT(image.config.CommandWith({"ls"}), ElementsAre("tini", "--", "ls"));
    EXPECT_THAT(image.config.environment, ElementsAre("A=1"));
    EXPECT_EQ(image.config.user + image.config.directory, "u:g/w");
  }
}

TEST_F(RootImages, ADirectoryAndItsTarFilesGiveTheSame) {
  Shell(
      "mkdir -p 'a:b/etc'; cd 'a:b'; echo 1 >etc/a; ln etc/a etc/b; ln -s etc/a c; "
      "printf x >sparse; truncate -s 1M sparse; "
      "for form in tar tgz tar.xz tar.zst; do tar --sparse -caf ../root.$form .; done");
  const Listing listing = List("a:b");
  EXPECT_THAT(listing, Contains(Pair("etc/b", "= etc/a")));
  for (const char* form : {"root.tar", "root.tgz", "root.tar.xz", "root.tar.zst"}) {
    EXPECT_TRUE(List(form) == listing) << form;
  }
}

TEST_F(RootImages, OneIsConvertedOnceUntilItChanges) {
  Shell("mkdir -p root/etc; echo 1 >root/etc/a");
  int conversions = 0;
  const SandboxConfig config = {.root = files_.path() / "root",
                                .progress = [&](uint64_t, uint64_t) { ++conversions; }};
  const std::filesystem::path first = Must(RootImage::For(shelf_, config)).path;
  EXPECT_EQ(Must(RootImage::For(shelf_, config)).path, first);
  EXPECT_EQ(conversions, 1);

  remove(first);
  EXPECT_TRUE(exists(Must(RootImage::For(shelf_, config)).path));
  Shell("echo 22 >root/etc/a");
  EXPECT_NE(Must(RootImage::For(shelf_, config)).path, first);
  EXPECT_TRUE(exists(first));                   // A snapshot may need it.
  EXPECT_EQ(Must(Convert(first)).path, first);  // It is a disk image.
}

TEST_F(RootImages, ABadOneIsRefusedByItsCause) {
  EXPECT_THAT(Convert("python:3"), FailsAs(Code::kNotFound, "docker://"));
  EXPECT_THAT(Convert(files_.Write("notes", "text")), FailsWith("neither"));
  const std::string tar = TarOf({{.path = "etc/a", .text = std::string(4096, 'a')}});
  EXPECT_THAT(Convert(files_.Write("cut.tar", tar.substr(0, 2000))), HasCode(Code::kDataLoss));
  EXPECT_THAT(Convert(files_.Write("whole.tar", tar) + ":1"), FailsWith("no tags"));
  Shell("head -c 1M /dev/zero | gzip >disk.gz");
  EXPECT_THAT(Convert("disk.gz"), FailsWith("decompress"));
  EXPECT_THAT(Convert("."), FailsWith("image directory"));

  AddImage({{{.path = "a", .text = "to be damaged"}}}, "damaged");
  AddImage({{{.path = "a"}}}, "foreign", "{}", "s390x");
  AddImage({{{.path = "a"}}}, "malformed", R"({"Cmd": 1})");
  Shell(
      "skopeo copy -q oci:oci:damaged docker-archive:saved.tar; "
      "grep -rl 'to be damaged' oci saved.tar | xargs sed -i 's/to be/it is/'");
  EXPECT_THAT(Convert("saved.tar"), FailsAs(Code::kDataLoss, "blob"));
  EXPECT_THAT(Convert("oci"), FailsWith("damaged foreign malformed"));
  EXPECT_THAT(Convert("oci:damaged"), FailsAs(Code::kDataLoss, "blob"));
  EXPECT_THAT(Convert("oci:foreign"), FailsWith("s390x"));
  EXPECT_THAT(Convert("oci:malformed"), FailsAs(Code::kDataLoss, "description"));
  Shell("[ -z \"$(find shelf -mindepth 1 ! -name '*.lock')\" ]");
}

}  // namespace
}  // namespace kvmcore::sandbox
