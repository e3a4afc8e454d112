// Stands between a migration's source and its target, and can interfere at any message.
#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "base/bits.h"
#include "migration/protocol.h"
#include "support/sockets.h"

namespace kvmcore {

class Wiretap {
 public:
  using Kind = migration::Kind;
  enum class Action : uint8_t {
    kPass,
    kCut,         // Both ends find the connection closed, and the message is lost.
    kPassAndCut,  // Nothing that answers it gets back.
    kSilence,     // From this message on, nothing gets through.
  };
  // It sees each message but the beats, one at a time, and may change its body.
  using Hook = std::function<Action(Kind, std::string& body)>;

  // Does that to the first message of that kind.
  static Hook At(Kind kind, Action action) {
    return [=](Kind seen, std::string& /*body*/) { return seen == kind ? action : Action::kPass; };
  }

  Wiretap(Fd to_source, Fd to_target, Hook hook)
      : source_(std::move(to_source)),
        target_(std::move(to_target)),
        hook_(std::move(hook)),
        forth_([this] { Carry(source_, target_); }),
        back_([this] { Carry(target_, source_); }) {}
  ~Wiretap() { Cut(); }

  bool has_interfered() const { return has_interfered_; }

 private:
  void Cut() const {
    shutdown(source_.get(), SHUT_RDWR);
    shutdown(target_.get(), SHUT_RDWR);
  }

  Action Decide(Kind kind, std::string& body) {
    const std::scoped_lock lock(mutex_);
    if (has_interfered_) return Action::kSilence;
    const Action action = kind == Kind::kBeat ? Action::kPass : hook_(kind, body);
    has_interfered_ = action != Action::kPass;
    return action;
  }

  void Carry(const Fd& from, const Fd& to) {
    for (std::string message; !(message = Receive(from, 1)).empty();) {
      const auto kind = static_cast<Kind>(message[0]);
      std::string body;
      if (kind != Kind::kBeat) {
        const std::string size_field = Receive(from, sizeof(uint32_t));
        const uint64_t size = LoadLittleEndian(std::as_bytes(std::span(size_field)));
        if (size != 0) body = Receive(from, size);
        if (body.size() != size || size_field.size() != sizeof(uint32_t)) break;
      }
      const Action action = Decide(kind, body);
      if (kind != Kind::kBeat) message += StringOf(static_cast<uint32_t>(body.size())) + body;
      if (action == Action::kPass || action == Action::kPassAndCut) {
        send(to.get(), message.data(), message.size(), MSG_NOSIGNAL);
      }
      if (action == Action::kCut || action == Action::kPassAndCut) Cut();
    }
    if (!has_interfered_) shutdown(to.get(), SHUT_WR);
  }

  const Fd source_;
  const Fd target_;
  const Hook hook_;
  std::mutex mutex_;
  std::atomic<bool> has_interfered_ = false;
  std::jthread forth_;
  std::jthread back_;
};

}  // namespace kvmcore
