// The `large_racer` guest, saved with a working set, and kept by one server both as a stored
// snapshot and as its plain files.
#pragma once

#include "race/monitor.h"
#include "support/s3_server.h"

namespace kvmcore::bench {

class Scene {
 public:
  // In milliseconds, to the guest's first answer and to the end of one order after that.
  struct Times {
    double answer;
    double work;
  };
  enum class Place : uint8_t { kStore, kDirectory };

  Scene();

  // These begin on a host that has nothing of the snapshot.
  Times FirstFromStore(char order);
  Times AfterDownloading(char order);
  // The first clone has done the same work, and has then been idle until its host was too.
  Times Second(Place place);

  uint64_t bytes_of_the_first_push() const { return first_push_; }
  uint64_t BytesOfAPushAfter(char order, bool diff);

 private:
  std::string Path(const std::string& name) const { return files_.path() / name; }
  std::vector<std::string> Vmm(std::vector<std::string> words) const;
  std::unique_ptr<Monitor> Restore(const std::string& snapshot) const;
  // Returns the bytes that the relay saw go to the server.
  uint64_t Push(const std::string& name) const;
  void Download() const;
  void EmptyTheHost() const;
  void AwaitIdleHost() const;

  const S3Server server_;
  const HttpRelay relay_{server_.port(),
                         {.delay = std::chrono::milliseconds(25), .bytes_a_second = 100e6}};
  const ScratchDirectory files_{kDiskDirectory};
  const ScratchDirectory page_cache_{kMemoryDirectory};
  uint64_t first_push_ = 0;
};

}  // namespace kvmcore::bench
