// The files that an image's layers leave, worked out in memory. No entry's name is ever used on the
// host, so no layer can write outside the image. Thread-compatible.
//
// It follows "Image Layer Filesystem Changeset" in the OCI image specification.
#pragma once

#include <map>
#include <vector>

#include "sandbox/images/entry_reader.h"

namespace kvmcore::sandbox {

class FileTree {
 public:
  static constexpr size_t kMaxEntries = 2'000'000;
  static constexpr size_t kMaxDepth = 256;

  // A file or a directory, under all the names that it still has.
  struct File {
    OwnedEntry attributes;  // Null for a directory that no layer lists.
    size_t layer = 0;
    size_t position = 0;  // Among that layer's entries.
    std::string path_in_layer = {};
    std::vector<std::string> paths = {};
  };

  // Lays the entries over what is there. Only a container image's layers have whiteouts.
  absl::Status AddLayer(EntryReader& reader, bool has_whiteouts);

  // Each directory comes before what it holds, and the root, whose path is ".", first. Call it
  // once.
  std::vector<const File*> Finish();

 private:
  using Names = std::vector<std::string>;
  struct Node {
    mode_t type() const;

    std::shared_ptr<File> file = std::make_shared<File>();
    std::map<std::string, std::unique_ptr<Node>> children = {};
    size_t layer = 0;  // The latest that has it, or anything below it.
  };

  absl::Status Add(const EntryReader::Entry& entry, size_t position, bool has_whiteouts);
  // Follows links as the guest would. Null if it is not there, unless it is to `create` it.
  absl::StatusOr<Node*> FindDirectory(const Names& names, bool create);
  // It makes a directory if there is none.
  absl::StatusOr<Node*> ChildOf(Node& directory, const std::string& name);
  absl::StatusOr<std::shared_ptr<File>> FindHardLinkTarget(const std::string& path);
  void WhiteOut(Node& directory, const std::string& name);
  void RemoveLowerLayers(Node& directory);
  static void List(const Node& node, const std::string& path, std::vector<const File*>& files);

  Node root_;
  size_t layer_ = 0;  // The one being added.
  size_t entries_ = 0;
};

}  // namespace kvmcore::sandbox
