// Reads a qcow2 image, which is untrusted. Thread-safe.
//
// A first table, which is kept in memory, leads to second tables, whose entries each say where one
// cluster of the disk is. Those are left to the kernel's cache.
#pragma once

#include <memory>
#include <vector>

#include "base/mutex.h"
#include "devices/block/backend.h"
#include "devices/block/qcow2_header.h"

namespace kvmcore::qcow2 {

class Image final : public ReadOnlyBackend {
 public:
  // `backing` may be null.
  static absl::StatusOr<std::unique_ptr<DiskBackend>> Create(std::unique_ptr<ImageFile> file,
                                                             const Header& header,
                                                             std::unique_ptr<DiskBackend> backing);

  const std::string& name() const override { return file_->name(); }
  uint64_t size() const override { return header_.size; }
  int64_t modified() const override { return file_->modified(); }
  absl::Status Read(uint64_t offset, std::span<const iovec> buffers) override;
  absl::StatusOr<std::vector<Extent>> DataExtents() const override;
  std::vector<FileStamp> stamps() const override { return stamps_; }

 private:
  enum class Kind : uint8_t { kAbsent, kZeros, kStored, kCompressed };
  struct Cluster {
    Kind kind;
    Extent place = {};  // In the file.
  };
  struct Inflated {
    Extent place;
    std::vector<std::byte> bytes;
  };

  Image(std::unique_ptr<ImageFile> file, Header header, std::unique_ptr<DiskBackend> backing)
      : file_(std::move(file)), header_(std::move(header)), backing_(std::move(backing)) {}

  absl::Status Damaged(uint64_t offset) const;
  absl::StatusOr<std::vector<uint64_t>> ReadEntries(uint64_t place, uint64_t count) const;
  // Those that `extent` touches. It lies under one entry of the first table.
  absl::StatusOr<std::vector<Cluster>> FindClusters(Extent extent) const;
  Cluster Decode(uint64_t entry) const;
  // These read within one cluster.
  absl::Status ReadCluster(const Cluster& cluster, uint64_t offset, std::span<const iovec> buffers);
  absl::Status ReadBacking(uint64_t offset, std::span<const iovec> buffers) const;
  absl::StatusOr<std::shared_ptr<const Inflated>> Inflate(Extent place, uint64_t offset);

  const std::unique_ptr<ImageFile> file_;
  const Header header_;
  const std::unique_ptr<DiskBackend> backing_;
  std::vector<uint64_t> first_table_;
  std::vector<FileStamp> stamps_;
  Mutex mutex_;
  std::shared_ptr<const Inflated> latest_ ABSL_GUARDED_BY(mutex_);  // For a run of small reads.
};

}  // namespace kvmcore::qcow2
