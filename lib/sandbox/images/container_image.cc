#include "sandbox/images/container_image.h"

#include <sys/mman.h>

#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "arch/arch.h"
#include "base/bits.h"
#include "base/file.h"
#include "base/mapping.h"
#include "sandbox/images/shelf.h"
#include "store/digest.h"

namespace kvmcore::sandbox {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint64_t kMaxJsonSize = 8_MiB;
constexpr int kMaxJsonDepth = 32;
constexpr size_t kMaxLayers = 1024;
constexpr size_t kMaxManifests = 4096;
constexpr std::string_view kHashed = "blobs/sha256/";

// As Go names it.
std::string OwnArchitecture() {
  return arch::Name() == std::string_view("x86_64") ? "amd64" : "arm64";
}

// These two throw a `json::exception` or a `std::length_error`.
json ParseJson(const std::string& text) {
  return json::parse(text, [](int depth, json::parse_event_t, json&) {
    if (depth > kMaxJsonDepth) throw std::length_error("it nests too deep");
    return true;
  });
}

// Writers differ in whether they leave a field out, or make it null.
template <typename Value>
Value FieldOf(const json& object, const char* key) {
  return object.contains(key) && !object[key].is_null() ? object[key].get<Value>() : Value();
}

absl::StatusOr<json> ReadJson(const absl::StatusOr<fs::path>& path) {
  RETURN_IF_ERROR(path.status());
  ASSIGN_OR_RETURN(const std::string text, ReadWholeFile("manifest", *path, kMaxJsonSize));
  return ParseJson(text);
}

absl::Status CheckSha256(const fs::path& path, const std::string& digits) {
  RETURN_IF_ERROR(store::LoadDigests());
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("blob", path));
  ASSIGN_OR_RETURN(const Mapping all,
                   Mapping::Create(AlignUp(file.size(), HostPageSize()), HostPageSize(),
                                   MAP_PRIVATE | MAP_NORESERVE, file.fd()));
  const std::string_view bytes(reinterpret_cast<const char*>(all.data()), file.size());
  if (store::Hex(store::Sha256(bytes)) == digits) return absl::OkStatus();
  return DataLoss("its blob {} is damaged", Quote(digits));
}

// One that is named by its SHA-256 hash is checked against that.
absl::StatusOr<fs::path> FindChecked(const Bundle& bundle, const std::string& name) {
  ASSIGN_OR_RETURN(fs::path path, bundle.Find(name));
  if (name.starts_with(kHashed)) RETURN_IF_ERROR(CheckSha256(path, name.substr(kHashed.size())));
  return path;
}

// Older writers of `docker save` archives name a layer by no hash of its own. But they leave it
// uncompressed, and the configuration has the hash of that form, its `diff_id`.
absl::Status CheckPlainLayer(const fs::path& path, std::string_view diff_id) {
  constexpr std::string_view kAlgorithm = "sha256:";
  constexpr uint64_t kMagicOffset = 257;
  ASSIGN_OR_RETURN(const InputFile file, InputFile::Open("layer", path));
  std::string magic(5, '\0');
  const bool is_plain =
      file.Read(kMagicOffset, std::as_writable_bytes(std::span(magic))).ok() && magic == "ustar";
  if (!is_plain || !diff_id.starts_with(kAlgorithm)) return absl::OkStatus();
  return CheckSha256(path, std::string(diff_id.substr(kAlgorithm.size())));
}

std::string BlobOf(const json& descriptor) {
  std::string name = "blobs/" + descriptor.at("digest").get<std::string>();
  std::ranges::replace(name, ':', '/');
  return name;
}

struct Candidate {
  std::vector<std::string> tags;
  std::string config;  // These two are names in the bundle.
  std::vector<std::string> layers;
};
using Candidates = std::vector<Candidate>;

absl::StatusOr<Candidates> ListDockers(const Bundle& bundle) {
  ASSIGN_OR_RETURN(const json manifests, ReadJson(bundle.Find("manifest.json")));
  Candidates found;
  for (const json& manifest : manifests) {
    found.push_back({.tags = FieldOf<std::vector<std::string>>(manifest, "RepoTags"),
                     .config = manifest.at("Config"),
                     .layers = FieldOf<std::vector<std::string>>(manifest, "Layers")});
  }
  return found;
}

bool IsForThisHost(const json& descriptor) {
  const json platform = FieldOf<json>(descriptor, "platform");
  return platform.is_null() ||
         (platform.at("os") == "linux" && platform.at("architecture") == OwnArchitecture());
}

// An index may list further indexes, as one does for an image that has several architectures.
absl::StatusOr<Candidates> ListOcis(const Bundle& bundle) {
  struct Pending {
    std::string name;
    std::vector<std::string> tags;
  };
  std::vector<Pending> pending = {{.name = "index.json", .tags = {}}};
  Candidates found;
  for (size_t next = 0; next < pending.size(); ++next) {
    const Pending one = pending[next];
    ASSIGN_OR_RETURN(const json document, ReadJson(FindChecked(bundle, one.name)));
    if (document.contains("config")) {
      Candidate& image = found.emplace_back(
          Candidate{.tags = one.tags, .config = BlobOf(document["config"]), .layers = {}});
      for (const json& layer : FieldOf<json>(document, "layers"))
        image.layers.push_back(BlobOf(layer));
    }
    for (const json& descriptor : FieldOf<json>(document, "manifests")) {
      if (!IsForThisHost(descriptor)) continue;
      if (pending.size() == kMaxManifests)
        return OutOfRange("it has over {} manifests", kMaxManifests);
      pending.push_back({.name = BlobOf(descriptor), .tags = one.tags});
      const auto tag = FieldOf<std::string>(FieldOf<json>(descriptor, "annotations"),
                                            "org.opencontainers.image.ref.name");
      if (!tag.empty()) pending.back().tags.push_back(tag);
    }
  }
  return found;
}

// Docker's tags are such as "docker.io/library/debian:12", which "debian:12" and "12" also find.
absl::StatusOr<Candidate> Choose(const Candidates& all, const std::string& tag) {
  const auto matches = [&](const std::string& its) {
    return its == tag || its.ends_with(":" + tag) || its.ends_with("/" + tag);
  };
  Candidates chosen;
  std::vector<std::string> known_tags;
  for (const Candidate& one : all) {
    const bool is_another = chosen.empty() || chosen[0].config != one.config;
    if (is_another && (tag.empty() || std::ranges::any_of(one.tags, matches)))
      chosen.push_back(one);
    known_tags.insert(known_tags.end(), one.tags.begin(), one.tags.end());
  }
  if (chosen.size() == 1) return chosen[0];
  if (all.empty()) return NotFound("it has no image for linux/{}", OwnArchitecture());
  return InvalidArgument("add a colon and one of its tags: {}",
                         Quote(absl::StrJoin(known_tags, " ").substr(0, 500)));
}

absl::Status Malformed(const std::exception& error) {
  return DataLoss("its description is malformed: {}",
                  Quote(std::string_view(error.what()).substr(0, 300)));
}

}  // namespace

absl::StatusOr<ContainerImage> ContainerImage::In(const Bundle& bundle,
                                                  const std::string& tag) try {
  // Docker now writes both. Its index may list architectures whose blobs it has left out.
  ASSIGN_OR_RETURN(const Candidates all,
                   bundle.Has("manifest.json") ? ListDockers(bundle) : ListOcis(bundle));
  ASSIGN_OR_RETURN(const Candidate chosen, Choose(all, tag));
  ASSIGN_OR_RETURN(const json config, ReadJson(FindChecked(bundle, chosen.config)));
  const auto architecture = FieldOf<std::string>(config, "architecture");
  if (!architecture.empty() && architecture != OwnArchitecture()) {
    return FailedPrecondition("it is for {}, but this host is {}", Quote(architecture),
                              OwnArchitecture());
  }
  if (chosen.layers.size() > kMaxLayers) return OutOfRange("it has over {} layers", kMaxLayers);

  ContainerImage image = {.layers = {}, .config = FieldOf<json>(config, "config").dump()};
  RETURN_IF_ERROR(ParseImageConfig(image.config).status());
  auto diff_ids = FieldOf<std::vector<std::string>>(FieldOf<json>(config, "rootfs"), "diff_ids");
  diff_ids.resize(chosen.layers.size());
  for (size_t i = 0; i < chosen.layers.size(); ++i) {
    const std::string& name = chosen.layers[i];
    ASSIGN_OR_RETURN(const fs::path layer, FindChecked(bundle, name));
    if (!name.starts_with(kHashed)) RETURN_IF_ERROR(CheckPlainLayer(layer, diff_ids[i]));
    image.layers.push_back(layer);
  }
  return image;
} catch (const std::exception& error) {
  return Malformed(error);
}

absl::StatusOr<ImageConfig> ParseImageConfig(const std::string& text) try {
  using Words = std::vector<std::string>;
  const json config = ParseJson(text);
  return ImageConfig{.entry_point = FieldOf<Words>(config, "Entrypoint"),
                     .arguments = FieldOf<Words>(config, "Cmd"),
                     .environment = FieldOf<Words>(config, "Env"),
                     .user = FieldOf<std::string>(config, "User"),
                     .directory = FieldOf<std::string>(config, "WorkingDir")};
} catch (const std::exception& error) {
  return Malformed(error);
}

}  // namespace kvmcore::sandbox
