#include "sandbox/images/file_tree.h"

#include <deque>

#include <absl/strings/str_split.h>
#include <climits>

namespace kvmcore::sandbox {
namespace {

constexpr std::string_view kWhiteout = ".wh.";
constexpr std::string_view kOpaqueWhiteout = ".wh..wh..opq";
constexpr int kMaxLinksFollowed = 40;

std::vector<std::string> SplitPath(const std::string& path) {
  return absl::StrSplit(path, '/',
                        [](absl::string_view name) { return !name.empty() && name != "."; });
}

// An absolute path counts from the image's root.
absl::StatusOr<std::vector<std::string>> NamesOfEntry(const std::string& path) {
  if (path.size() >= PATH_MAX) return InvalidArgument("its path is over {} bytes", PATH_MAX - 1);
  std::vector<std::string> names;
  for (std::string& name : SplitPath(path)) {
    if (name != "..") {
      names.push_back(std::move(name));
    } else if (names.empty()) {
      return InvalidArgument("its path leads out of the image");
    } else {
      names.pop_back();
    }
  }
  return names;
}

absl::Status CheckName(const std::string& name) {
  if (name.size() <= NAME_MAX) return absl::OkStatus();
  return InvalidArgument("a name in its path is over {} bytes", NAME_MAX);
}

}  // namespace

mode_t FileTree::Node::type() const {
  return file->attributes ? Libarchive::Get().archive_entry_filetype(file->attributes.get())
                          : AE_IFDIR;
}

absl::StatusOr<FileTree::Node*> FileTree::ChildOf(Node& directory, const std::string& name) {
  RETURN_IF_ERROR(CheckName(name));
  std::unique_ptr<Node>& node = directory.children[name];
  if (!node) {
    node = std::make_unique<Node>();
    ++entries_;
  }
  return node.get();
}

absl::StatusOr<FileTree::Node*> FileTree::FindDirectory(const Names& names, bool create) {
  std::deque<std::string> left(names.begin(), names.end());
  std::vector<Node*> way = {&root_};
  for (int links = 0; !left.empty();) {
    const std::string name = std::move(left.front());
    left.pop_front();
    if (name == "..") {
      if (way.size() > 1) way.pop_back();
      continue;
    }
    if (!create && !way.back()->children.contains(name)) return nullptr;
    ASSIGN_OR_RETURN(Node* const node, ChildOf(*way.back(), name));
    if (node->type() == AE_IFDIR) {
      way.push_back(node);
      if (create) node->layer = layer_;
      if (way.size() > kMaxDepth)
        return OutOfRange("it is over {} directories deep", kMaxDepth - 1);
      continue;
    }
    const char* link = Libarchive::Get().archive_entry_symlink(node->file->attributes.get());
    if (!create && link == nullptr) return nullptr;
    if (link == nullptr || ++links > kMaxLinksFollowed) {
      return InvalidArgument("{} in its path is not a directory", Quote(name));
    }
    if (link[0] == '/') way.resize(1);
    const Names target = SplitPath(link);
    left.insert(left.begin(), target.begin(), target.end());
  }
  return way.back();
}

absl::StatusOr<std::shared_ptr<FileTree::File>> FileTree::FindHardLinkTarget(
    const std::string& path) {
  absl::Status missing =
      InvalidArgument("it is a hard link to {}, which is no file of the image", Quote(path));
  Names names = NamesOfEntry(path).value_or(Names());
  if (names.empty()) return missing;
  const std::string name = std::move(names.back());
  names.pop_back();
  ASSIGN_OR_RETURN(const Node* directory, FindDirectory(names, /*create=*/false));
  if (directory == nullptr || !directory->children.contains(name)) return missing;
  const Node& target = *directory->children.at(name);
  if (target.type() == AE_IFDIR) return missing;
  return target.file;
}

void FileTree::RemoveLowerLayers(Node& directory) {
  std::erase_if(directory.children,
                [this](const auto& child) { return child.second->layer != layer_; });
  for (const auto& [name, child] : directory.children) RemoveLowerLayers(*child);
}

// A whiteout hides only what the layers below have, wherever it stands in its own.
void FileTree::WhiteOut(Node& directory, const std::string& name) {
  if (name == kOpaqueWhiteout) {
    RemoveLowerLayers(directory);
    return;
  }
  const auto hidden = directory.children.find(name.substr(kWhiteout.size()));
  if (hidden == directory.children.end()) return;
  if (hidden->second->layer == layer_) {
    RemoveLowerLayers(*hidden->second);
  } else {
    directory.children.erase(hidden);
  }
}

absl::Status FileTree::Add(const EntryReader::Entry& entry, size_t position, bool has_whiteouts) {
  const Libarchive& lib = Libarchive::Get();
  const mode_t type = lib.archive_entry_filetype(entry.attributes);
  if (type == AE_IFSOCK) return absl::OkStatus();  // It is of no use without whoever listened.
  const bool is_a_directory = type == AE_IFDIR && entry.hard_link.empty();
  auto file = std::make_shared<File>(
      File{.attributes = OwnedEntry(lib.archive_entry_clone(entry.attributes)),
           .layer = layer_,
           .position = position,
           .path_in_layer = entry.path});

  ASSIGN_OR_RETURN(Names names, NamesOfEntry(entry.path));
  if (names.empty()) {
    if (!is_a_directory) return InvalidArgument("the root must be a directory");
    root_.file = std::move(file);
    return absl::OkStatus();
  }
  const std::string name = std::move(names.back());
  names.pop_back();

  const bool is_a_whiteout = has_whiteouts && name.starts_with(kWhiteout);
  ASSIGN_OR_RETURN(Node* const directory, FindDirectory(names, /*create=*/!is_a_whiteout));
  if (is_a_whiteout) {
    if (directory != nullptr) WhiteOut(*directory, name);
    return absl::OkStatus();
  }

  RETURN_IF_ERROR(CheckName(name));
  if (!entry.hard_link.empty()) {
    ASSIGN_OR_RETURN(file, FindHardLinkTarget(entry.hard_link));
  }
  std::unique_ptr<Node>& node = directory->children[name];
  const bool keeps_its_children = node && is_a_directory && node->type() == AE_IFDIR;
  if (!keeps_its_children) node = std::make_unique<Node>();
  node->file = std::move(file);
  node->layer = layer_;
  return absl::OkStatus();
}

absl::Status FileTree::AddLayer(EntryReader& reader, bool has_whiteouts) {
  for (size_t position = 0;; ++position) {
    ASSIGN_OR_RETURN(const std::optional<EntryReader::Entry> entry, reader.Next());
    if (!entry) break;
    if (++entries_ > kMaxEntries) return OutOfRange("an image has at most {} entries", kMaxEntries);
    const absl::Status added = Add(*entry, position, has_whiteouts);
    if (!added.ok()) return WithContext("cannot use " + Quote(entry->path.substr(0, 300)), added);
  }
  ++layer_;
  return absl::OkStatus();
}

void FileTree::List(const Node& node, const std::string& path, std::vector<const File*>& files) {
  if (node.file->paths.empty()) files.push_back(node.file.get());
  node.file->paths.push_back(path);
  const std::string prefix = path == "." ? "" : path + "/";
  for (const auto& [name, child] : node.children) List(*child, prefix + name, files);
}

std::vector<const FileTree::File*> FileTree::Finish() {
  std::vector<const File*> files;
  List(root_, ".", files);
  return files;
}

}  // namespace kvmcore::sandbox
