// Each source has a record on the shelf: the name of its image, a newline, and its configuration.
#include "sandbox/images/root_image.h"

#include <absl/strings/str_split.h>

#include "base/file.h"
#include "base/status.h"
#include "sandbox/images/container_image.h"
#include "sandbox/images/squash.h"
#include "sandbox/tool.h"

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kRegistryScheme = "docker://";

struct RootSource {
  fs::path path = {};  // Empty for a name in a registry.
  std::string tag = {};
  std::string description = {};  // It changes whenever the source does.
};

bool HasAt(const InputFile& file, uint64_t offset, std::string_view magic) {
  std::string bytes(magic.size(), '\0');
  return file.Read(offset, std::as_writable_bytes(std::span(bytes))).ok() && bytes == magic;
}

// Those of a tar file and its compressors are tried first, since its data may hold any of the rest.
absl::StatusOr<bool> IsADiskImage(const fs::path& path) {
  using Magic = std::pair<uint64_t, std::string_view>;
  constexpr std::array<Magic, 6> kOfArchives = {{{257, "ustar"},
                                                 {0, "\x1f\x8b"},
                                                 {0, "\x28\xb5\x2f\xfd"},
                                                 {1, "7zXZ"},
                                                 {0, "BZh"},
                                                 {0, "\x04\x22\x4d\x18"}}};
  // ext4, SquashFS, EROFS, XFS, Btrfs, qcow2, and a partition table.
  constexpr std::array<Magic, 7> kOfDisks = {{{1080, "\x53\xef"},
                                              {0, "hsqs"},
                                              {1024, "\xe2\xe1\xf5\xe0"},
                                              {0, "XFSB"},
                                              {65600, "_BHRfS_M"},
                                              {0, "QFI\xfb"},
                                              {510, "\x55\xaa"}}};
  std::error_code ignored;
  if (is_directory(path, ignored) || is_block_file(path, ignored))
    return is_block_file(path, ignored);
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("file", path));
  const auto is_there = [&](const Magic& magic) { return HasAt(file, magic.first, magic.second); };
  if (std::ranges::any_of(kOfArchives, is_there)) return false;
  if (std::ranges::any_of(kOfDisks, is_there)) return true;
  return InvalidArgument("it is neither a directory, a tar file nor a disk image");
}

// A tag begins at the first colon before which there is such a file.
absl::StatusOr<RootSource> FindOnDisk(const std::string& root) {
  std::error_code error;
  RootSource source = {.path = fs::canonical(root, error)};
  for (size_t colon = root.find(':'); source.path.empty() && colon != std::string::npos;
       colon = root.find(':', colon + 1)) {
    std::error_code ignored;
    source = {.path = fs::canonical(root.substr(0, colon), ignored), .tag = root.substr(colon + 1)};
  }
  if (source.path.empty()) {
    return WithCure(ErrnoStatus(error.value(), "cannot open it"),
                    "one in a registry is written docker://NAME");
  }
  ASSIGN_OR_RETURN(source.description, is_directory(source.path, error)
                                           ? DescribeTree(source.path)
                                           : DescribeFile(source.path));
  return source;
}

// As Docker does, it takes plain HTTP from a registry on this host.
absl::StatusOr<fs::path> Pull(const std::string& name, const fs::path& work) {
  const std::string rest = name.substr(kRegistryScheme.size());
  const std::string host = rest.substr(0, rest.find_first_of(":/"));
  std::vector<std::string> command = {"skopeo", "copy", "--quiet", "--retry-times", "3"};
  if (host == "localhost" || host == "127.0.0.1") command.emplace_back("--src-tls-verify=false");
  command.insert(command.end(), {name, "oci:layout"});
  RETURN_IF_ERROR(Tool::Run({.command = command, .package = "skopeo", .directory = work}));
  return work / "layout";
}

absl::Status Convert(const Shelf& shelf, const SandboxConfig& config, RootSource source,
                     const fs::path& record) {
  const fs::path work = record.parent_path();
  if (source.path.empty()) {
    ASSIGN_OR_RETURN(source.path, Pull(config.root, work));
  }
  ASSIGN_OR_RETURN(const std::optional<Bundle> bundle, Bundle::Open(source.path, work));
  ContainerImage image = {.layers = {source.path}, .config = "null"};
  if (bundle) {
    ASSIGN_OR_RETURN(image, ContainerImage::In(*bundle, source.tag));
  } else if (!source.tag.empty()) {
    return InvalidArgument("it is no container image, and so has no tags");
  }
  RETURN_IF_ERROR(
      Squash(image.layers, /*have_whiteouts=*/bundle.has_value(), work / "image", config.progress));
  ASSIGN_OR_RETURN(const fs::path kept, shelf.KeepImage(work / "image", ".squashfs"));
  return WriteFile(record, kept.filename().native() + "\n" + image.config);
}

absl::StatusOr<RootImage> ReadRecord(const Shelf& shelf, const absl::StatusOr<fs::path>& record) {
  RETURN_IF_ERROR(record.status());
  ASSIGN_OR_RETURN(const std::string text, ReadWholeFile("record", *record, 16_MiB));
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, absl::MaxSplits('\n', 1));
  ASSIGN_OR_RETURN(ImageConfig config, ParseImageConfig(parts.second));
  RETURN_IF_ERROR(DescribeFile(shelf.path() / parts.first).status());
  return RootImage{.path = shelf.path() / parts.first, .config = std::move(config)};
}

absl::StatusOr<RootImage> FindOrConvert(const Shelf& shelf, const SandboxConfig& config) {
  RootSource source = {.description = config.root};
  const bool is_in_a_registry = config.root.starts_with(kRegistryScheme);
  if (!is_in_a_registry) {
    ASSIGN_OR_RETURN(source, FindOnDisk(config.root));
    ASSIGN_OR_RETURN(const bool is_a_disk, IsADiskImage(source.path));
    if ((shelf.path() / "").native().starts_with((source.path / "").native())) {
      return InvalidArgument("it holds the image directory {}; keep that elsewhere",
                             Quote(shelf.path().native()));
    }
    if (is_a_disk && source.tag.empty()) return RootImage{.path = source.path};
  }

  const std::string name = NameFor(source.description + "\n" + source.tag) + ".record";
  const bool must_pull = is_in_a_registry && config.pull;
  if (!must_pull) {
    absl::StatusOr<RootImage> known = ReadRecord(shelf, shelf.path() / name);
    if (known.ok()) return known;
  }
  // A record that is there is of no use, as when its image has been removed.
  const bool again = access((shelf.path() / name).c_str(), F_OK) == 0;
  const auto convert = [&](const fs::path& draft) { return Convert(shelf, config, source, draft); };
  return ReadRecord(shelf, shelf.Provide(name, convert, again));
}

}  // namespace

absl::StatusOr<RootImage> RootImage::For(const Shelf& shelf, const SandboxConfig& config) {
  if (config.root.empty()) return InvalidArgument("no root image was given");
  absl::StatusOr<RootImage> image = FindOrConvert(shelf, config);
  return image.ok() ? std::move(image) : WithContext("image " + Quote(config.root), image.status());
}

}  // namespace kvmcore::sandbox
