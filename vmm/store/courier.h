// A process that fetches a stored snapshot for the guest's, which therefore needs no network and no
// credentials, and never loads libcurl. Thread-safe.
#pragma once

#include <map>
#include <thread>

#include "base/event.h"
#include "base/mutex.h"
#include "store/courier_line.h"
#include "store/courier_service.h"
#include "store/stand_ins.h"

namespace vmm {

class Courier final : public kvmcore::store::ChunkSource,
                      public std::enable_shared_from_this<Courier> {
 public:
  // Before there is any thread. It sets to work at once.
  static absl::StatusOr<std::shared_ptr<Courier>> Start(const CourierOrder& order);
  // Gives it a moment to take its lease back, so that a collection that follows finds none.
  ~Courier() override;

  // Call it once. `on_warning` is used until `HangUp`.
  absl::StatusOr<kvmcore::Snapshot> Await(std::function<void(const absl::Status&)> on_warning);
  // Fails all that waits for the courier, now or later, and dismisses that.
  void HangUp();

  absl::Status Read(uint32_t layer, uint32_t chunk, std::span<std::byte> stored) override;
  void Advise(uint32_t layer, uint32_t first, uint32_t last) override;

 private:
  explicit Courier(kvmcore::Fd line) : line_(std::move(line)) {}

  // Passes warnings on, and returns the next other letter.
  absl::StatusOr<Letter> Next(bool takes_files);
  void TakeAnswers();

  CourierLine line_;
  const kvmcore::Event hung_up_;

  kvmcore::Mutex mutex_;
  kvmcore::Condition answered_;
  std::function<void(const absl::Status&)> on_warning_ ABSL_GUARDED_BY(mutex_);
  absl::Status end_ ABSL_GUARDED_BY(mutex_);  // Why no more answers will come.
  uint32_t next_tag_ ABSL_GUARDED_BY(mutex_) = 0;
  std::map<uint32_t, Letter> answers_ ABSL_GUARDED_BY(mutex_);  // By tag.
  std::jthread thread_;
};

}  // namespace vmm
