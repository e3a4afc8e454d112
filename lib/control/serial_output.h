// What PUT /serial puts between the guest's console and whoever would have heard it.
#pragma once

#include "control/output_file.h"
#include "control/rate_limits.h"
#include "devices/rate_limiter.h"

namespace kvmcore::control {

class SerialOutput {
 public:
  // Before the machine starts.
  absl::Status Configure(Fields& fields) {
    const std::optional<std::string> path = fields.Path("serial_out_path");
    const TokenBucket bucket = ReadBucket(fields, "rate_limiter");
    RETURN_IF_ERROR(fields.Finish());
    ASSIGN_OR_RETURN(file_, path ? OpenOutput(*path) : Fd());
    limiter_.Set({.bytes = bucket});
    return absl::OkStatus();
  }

  // As `SerialPeer::on_output`. What is over the limit is dropped. False if it is for the usual
  // listener.
  bool Take(std::string_view text) {
    if (!limiter_.Admits()) {
      dropped_ += text.size();
      return true;
    }
    limiter_.Charge(text.size());
    const bool is_lost = file_ && !WriteOutput(file_, text);
    (is_lost ? lost_ : written_) += text.size();
    return static_cast<bool>(file_);
  }

  // From any thread.
  Counts counts() const {
    return {{"uart.write_count", written_},
            {"uart.missed_write_count", lost_},
            {"uart.rate_limiter_dropped_bytes", dropped_}};
  }

 private:
  Fd file_;
  RateLimiter limiter_;
  Count written_;
  Count lost_;
  Count dropped_;
};

}  // namespace kvmcore::control
