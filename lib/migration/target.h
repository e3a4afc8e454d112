// The target's side of a migration. Its steps come in the order of the methods, on one thread, and
// the last four are thread-safe. All that comes from the source is untrusted.
#pragma once

#include <optional>

#include "migration/target_link.h"

namespace kvmcore::migration {

class Target {
 public:
  // These are as in `ReceiveOptions`.
  struct Options {
    std::chrono::milliseconds patience;
    std::function<absl::StatusOr<Fd>()> reconnect = {};
    std::chrono::milliseconds reconnect_time = {};
    std::function<void(const MigrationStatus&)> on_progress = {};
    std::stop_token cancel = {};
  };
  struct Callbacks {  // As in `TargetLink::Options`.
    std::function<void(const absl::Status&)> on_warning;
    std::function<void(const absl::Status&)> on_failure;
  };

  explicit Target(Options options) : options_(std::move(options)) {
    on_cancel_.emplace(options_.cancel, [this] { closing_.request_stop(); });
  }

  // Returns the source's offer. `snapshot` is one that we have. An unauthenticated error means that
  // the other end did not begin a migration at all.
  absl::StatusOr<std::string> Meet(Fd connection, const std::optional<Id>& snapshot);
  // Accepts the offer, takes all that comes ahead of the guest, and returns its state.
  absl::StatusOr<std::string> Receive(const Destination& destination, Callbacks callbacks);
  // Once that state is restored. The guest may run here only if this succeeds.
  absl::Status AwaitHandOver();
  void NoteRunning() { link_->NoteRunning(); }

  // It may follow any step, and tells the source why.
  void Abandon(const absl::Status& why);
  bool is_whole() const { return link_ && link_->is_whole(); }
  MigrationStatus status() const { return board_.status(); }

 private:
  absl::StatusOr<std::shared_ptr<Channel>> OpenChannel(Fd connection);
  absl::Status TakeGreeting();
  absl::Status StartLink(Destination destination, Callbacks callbacks);

  Options options_;
  StatusBoard board_;
  std::stop_source closing_;
  std::optional<std::stop_callback<std::function<void()>>> on_cancel_;  // Until the hand-over.
  Id migration_ = {};
  std::shared_ptr<Channel> channel_;  // Until the link takes it over.
  std::unique_ptr<TargetLink> link_;
};

}  // namespace kvmcore::migration
