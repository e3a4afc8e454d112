// What the callbacks of a machine in this process use. It is made before the machine, and outlives
// it. Thread-safe.
#pragma once

#include "base/mutex.h"
#include "c/settings.h"
#include "c/waits.h"

namespace kvmcore::c {

class Surroundings : public std::enable_shared_from_this<Surroundings> {
 public:
  static absl::StatusOr<std::shared_ptr<Surroundings>> For(const Settings& settings,
                                                           const Surroundings* parents = nullptr) {
    auto made = std::make_shared<Surroundings>();
    made->console_ = settings.console;
    if (made->console_) {
      ASSIGN_OR_RETURN(made->stopping_, Interruption::Of(made->stop_.get_token(), -1));
    }
    if (parents != nullptr) made->descriptors_ = parents->descriptors_;
    for (const Option& option : settings.options) {
      if (option.descriptor && option.descriptor != settings.console) {
        made->descriptors_.push_back(option.descriptor);
      }
    }
    return made;
  }

  MachineConfig Attach(MachineConfig config) {
    config.on_warning = std::bind_front(&Surroundings::Warn, this);
    config.on_device_failure = config.on_warning;
    if (!console_) return config;
    config.console.on_output = [this](std::string_view text) {
      stopping_->Write(console_->get(), text);
    };
    return config;
  }

  // The store serves the guest for all of its life, which the call's own options do not last.
  StoreOptions Attach(StoreOptions options) {
    options.on_warning = std::bind_front(&Surroundings::Warn, shared_from_this());
    options.cancel = stop_.get_token();
    return options;
  }

  // Ends the machine's waits for the console's reader and for a store.
  void Stop() { stop_.request_stop(); }

  // Does work that may wait for a store. A cancel ends that for good, so the result then goes too.
  template <typename Work>
  std::invoke_result_t<Work> UnlessCancelled(const std::stop_token& cancel, const Work& work) {
    auto on_cancel =
        std::make_unique<std::stop_callback<std::function<void()>>>(cancel, [this] { Stop(); });
    auto result = work();
    on_cancel.reset();
    if (stop_.stop_requested() && result.ok()) return absl::CancelledError();
    return result;
  }

  void Warn(const absl::Status& warning) {
    const MutexLock lock(mutex_);
    if (warnings_.size() < kMaxWarningBytes) warnings_ += std::string(warning.message()) + '\n';
  }
  std::string TakeWarnings() {
    const MutexLock lock(mutex_);
    return std::exchange(warnings_, {});
  }

 private:
  static constexpr size_t kMaxWarningBytes = 64_KiB;

  std::stop_source stop_;
  std::shared_ptr<const Fd> console_;
  std::unique_ptr<Interruption> stopping_;
  std::vector<std::shared_ptr<const Fd>> descriptors_;  // A child opens its parent's paths again.
  Mutex mutex_;
  std::string warnings_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace kvmcore::c
