#include "migration/target.h"

namespace kvmcore::migration {
namespace {

absl::Status CheckNotCancelled(const std::stop_source& closing) {
  if (closing.stop_requested()) return absl::CancelledError("the migration was cancelled");
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<Channel>> Target::OpenChannel(Fd connection) {
  return Channel::Open(std::move(connection),
                       {.peer = "the source",
                        .patience = options_.patience,
                        .go_on = std::bind_front(CheckNotCancelled, closing_)});
}

absl::StatusOr<std::string> Target::Meet(Fd connection, const std::optional<Id>& snapshot) {
  board_.Begin(/*is_incoming=*/true);
  ASSIGN_OR_RETURN(channel_, OpenChannel(std::move(connection)));
  RETURN_IF_ERROR(TakeGreeting());
  const std::span<const std::byte> welcome =
      snapshot ? BytesOf(*snapshot) : std::span<const std::byte>();
  const absl::Status sent = channel_->Send(Kind::kWelcome, welcome);
  absl::StatusOr<std::string> offer = sent.ok() ? channel_->Expect(Kind::kOffer) : sent;
  if (!absl::IsUnavailable(offer.status())) return offer;
  return absl::UnauthenticatedError("a source has left before it made an offer");
}

absl::Status Target::TakeGreeting() {
  const absl::StatusOr<Message> message = channel_->Receive(channel_->Soon());
  absl::StatusOr<Greeting> greeting;
  if (message.ok() && message->kind == Kind::kGreeting) {
    greeting = channel_->ReadBodyAs<Greeting>(*message);
  }
  RETURN_IF_ERROR(CheckNotCancelled(closing_));
  if (!greeting.ok() || greeting->magic != kMagic) {
    return absl::UnauthenticatedError("what has connected is not the source of a migration");
  }
  if (greeting->is_rejoining != 0) {
    return absl::UnauthenticatedError("the source has handed its guest over to another target");
  }
  if (greeting->version != kVersion) {
    return FailedPrecondition("the source speaks version {} of the protocol, and the target {}",
                              greeting->version, kVersion);
  }
  migration_ = greeting->migration;
  return absl::OkStatus();
}

absl::StatusOr<std::string> Target::Receive(const Destination& destination, Callbacks callbacks) {
  RETURN_IF_ERROR(channel_->Send(Kind::kAccept));
  board_.Enter(MigrationStage::kCopying);
  Landing landing(*channel_, destination, board_);
  ASSIGN_OR_RETURN(std::string state, landing.TakeUntilState([this] {
    if (options_.on_progress) options_.on_progress(board_.status());
  }));

  board_.Enter(MigrationStage::kHandingOver);
  RETURN_IF_ERROR(StartLink(destination, std::move(callbacks)));
  RETURN_IF_ERROR(landing.UnloadMissing());
  return state;
}

absl::Status Target::StartLink(Destination destination, Callbacks callbacks) {
  TargetLink::Options options = {.migration = migration_,
                                 .reconnect = {},
                                 .reconnect_time = options_.reconnect_time,
                                 .on_warning = std::move(callbacks.on_warning),
                                 .on_failure = std::move(callbacks.on_failure)};
  if (options_.reconnect) {
    options.reconnect = [this, reconnect = std::exchange(options_.reconnect, nullptr)] {
      absl::StatusOr<Fd> connection = reconnect();
      return connection.ok() ? OpenChannel(*std::move(connection)) : connection.status();
    };
  }
  link_ =
      std::make_unique<TargetLink>(std::move(destination), board_, closing_, std::move(options));
  return link_->Start(std::move(channel_));
}

absl::Status Target::AwaitHandOver() {
  RETURN_IF_ERROR(link_->AwaitHandOver());
  on_cancel_.reset();
  if (!options_.cancel.stop_requested()) return absl::OkStatus();
  return CheckNotCancelled(closing_);
}

void Target::Abandon(const absl::Status& why) {
  if (link_) {
    link_->Abandon(why);
    return;
  }
  board_.Enter(MigrationStage::kFailed);
  if (channel_) channel_->SendFailure(why);
}

}  // namespace kvmcore::migration
