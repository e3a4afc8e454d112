// The source's side of a migration. Its steps come in the order of the methods. For one thread.
#pragma once

#include <atomic>
#include <list>

#include "migration/convergence.h"
#include "migration/pages.h"
#include "migration/throttle.h"
#include "snapshot/live_copy.h"

namespace kvmcore::migration {

class Source {
 public:
  Source(std::shared_ptr<Channel> channel, StatusBoard& board)
      : channel_(std::move(channel)), board_(board), sender_(*channel_, board) {}

  // Returns the id of the snapshot that the target has, if it has one.
  absl::StatusOr<std::optional<Id>> Greet(const Id& migration);
  // Fails unless the target can run such a guest.
  absl::Status Propose(const std::string& offer);

  // `extents` are what the target lacks, beside the changes that the image will tell of.
  void AddMemory(LiveImage& memory, std::vector<Extent> extents);
  void AddDisk(uint32_t number, LiveImage& disk, std::vector<Extent> extents);
  // While the guest runs. It returns when it is time to hold the guest.
  absl::Status CopyInRounds(Convergence convergence, Throttle& throttle);

  // The rest are for while the guest is held. After this one the target is ready to run it.
  absl::Status SendTheRest(const std::string& state);
  // Lets the target run the guest, and serves it until it needs nothing more. Whatever the result,
  // the guest may then be running there.
  absl::Status HandOver(Clock::time_point held_since);

  // In place of all those, for a hand-over that an earlier connection left unfinished.
  absl::Status Rejoin(const Id& migration, const Image& memory);

  // Posts the result of the steps, and tells the target of a failure. Returns the truest cause.
  absl::Status End(absl::Status result);

 private:
  class ImageSink final : public Sink {
   public:
    ImageSink(Source& source, uint32_t image) : source_(source), image_(image) {}
    absl::Status WriteWindow(Window& window, const FrameMask& zeros) override;
    bool borrows() const override { return true; }

   private:
    Source& source_;
    const uint32_t image_;
  };

  absl::Status TakeChanges();
  // Returns how much of the guest that was.
  absl::StatusOr<uint64_t> SendWhatIsLeft();
  absl::Status SendListOfMissing();
  // Answers the target's requests for pages, and returns its first other message.
  absl::StatusOr<Message> ServeUntilNews(Clock::time_point deadline);
  absl::Status ServeFetch(const Message& message);
  absl::Status ServeUntilDone(std::optional<Clock::time_point> held_since);

  const std::shared_ptr<Channel> channel_;
  StatusBoard& board_;
  PageSender sender_;
  std::mutex listening_;  // During a round, any of its threads looks for the target's failure.
  std::list<ImageSink> sinks_;
  const Image* memory_image_ = nullptr;
  snapshot::LiveCopy memory_{{}};
  snapshot::LiveCopy disks_{{}};
  bool defers_memory_ = false;
  std::optional<Mapping> buffer_;  // For fetches.
};

}  // namespace kvmcore::migration
