// The target's end of the connection, from when the guest's state has come until the source is no
// longer needed. It listens on a thread of its own, and outlasts a lost connection. Thread-safe.
#pragma once

#include <stop_token>

#include "migration/landing.h"

namespace kvmcore::migration {

class TargetLink {
 public:
  struct Options {
    Id migration;
    // Gives the next connection that has come, or fails after a short wait. It may be empty.
    std::function<absl::StatusOr<std::shared_ptr<Channel>>()> reconnect;
    std::chrono::milliseconds reconnect_time;
    std::function<void(const absl::Status&)> on_warning;
    // The guest has been handed over, and some of its memory will never come.
    std::function<void(const absl::Status&)> on_failure;
  };

  // `closing` ends the waits of the channels.
  TargetLink(Destination destination, StatusBoard& board, std::stop_source closing, Options options)
      : destination_(std::move(destination)),
        board_(board),
        closing_(std::move(closing)),
        options_(std::move(options)) {}
  ~TargetLink() { Abandon(absl::CancelledError("the machine has been destroyed")); }

  absl::Status Start(std::shared_ptr<Channel> channel);
  // Says that the guest could run here, and waits until it may.
  absl::Status AwaitHandOver();
  // The guest has been started.
  void NoteRunning();
  // Ends every wait for the source, and tells that why unless we are done with it.
  void Abandon(const absl::Status& why);

  // Whether all of the guest is here.
  bool is_whole() const;

 private:
  void Converse(std::shared_ptr<Channel> channel);
  // Until the source says goodbye.
  absl::Status Listen(Channel& channel);
  absl::Status TakeAnswer(Channel& channel, const Message& message);
  absl::StatusOr<std::shared_ptr<Channel>> Reconnect(const absl::Status& loss);
  absl::Status CheckRejoins(Channel& channel) const;
  void Use(const std::shared_ptr<Channel>& channel);
  absl::Status NoteHandOver();
  void LoadWhatIsMissing();
  // Tells the source how far we are. It is safe to repeat.
  void Report();
  // Returns whether it is the first failure, and matters.
  bool Fail(const absl::Status& why);
  void GiveUp(const absl::Status& why);

  const Destination destination_;
  StatusBoard& board_;
  std::stop_source closing_;
  Options options_;
  PageReceiver receiver_;

  mutable Mutex mutex_;
  Condition changed_;
  std::shared_ptr<Channel> channel_ ABSL_GUARDED_BY(mutex_);  // Null while there is none.
  bool is_ready_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_handed_over_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_running_ ABSL_GUARDED_BY(mutex_) = false;
  bool is_whole_ ABSL_GUARDED_BY(mutex_) = false;
  absl::Status error_ ABSL_GUARDED_BY(mutex_);

  std::jthread loader_;
  std::jthread listener_;
};

}  // namespace kvmcore::migration
