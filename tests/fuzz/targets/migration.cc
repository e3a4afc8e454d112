// All that a migration's source sends, to a target that has plain memory in place of a machine.
#include "fuzz/targets.h"
#include "machine/config_rules.h"
#include "machine/moving/offer.h"
#include "migration/target.h"
#include "support/sockets.h"

namespace kvmcore::fuzz {
namespace {

using migration::Kind;

constexpr uint64_t kLandingSize = kWindowSize + 64_KiB;

std::string MessageOf(Kind kind, const std::string& body) {
  return StringOf(kind) + StringOf(static_cast<uint32_t>(body.size())) + body;
}

migration::FrameSet FrameSetFrom(Input& input) {
  const uint64_t offset = input.Mostly(3) * kWindowSize + input.Mostly(1);
  const FrameMask some(input.Take(1));
  return {.offset = offset, .frames = some << input.Mostly(24)};
}

// Nearly always with the sizes right, so that the fuzzer gets past those checks.
std::string PagesFrom(Input& input) {
  const migration::FrameSet set = FrameSetFrom(input);
  const FrameMask data = set.frames & FrameMask(input.Take(4));
  const migration::PagesHeader header = {
      .image = static_cast<uint32_t>(input.Mostly(3) - 1),
      .codec = static_cast<snapshot::Codec>(input.Mostly(3)),
      .offset = set.offset,
      .data = data,
      .zeros = (set.frames & ~data) | FrameMask(input.Mostly(1))};
  if (header.codec != snapshot::Codec::kNone) return StringOf(header) + input.Bytes(input.Take(1));
  return StringOf(header) + std::string(data.count() * kFrameSize, 'x');
}

std::string StreamFrom(Input& input) {
  std::string stream;
  if (input.Take(1) != 0xff) stream = MessageOf(Kind::kGreeting, StringOf(migration::Greeting()));
  while (!input.empty() && stream.size() < 128_KiB) {
    const uint64_t choice = input.Take(1);
    if (choice == 0xff) {
      stream += input.Bytes(input.Take(1));
    } else if (choice == 0xfe) {
      stream += MessageOf(Kind::kPages, PagesFrom(input));
    } else if (choice == 0xfd) {
      stream += MessageOf(Kind::kMissing, StringOf(FrameSetFrom(input)));
    } else {
      stream += MessageOf(static_cast<Kind>(choice), input.Bytes(input.Take(2)));
    }
  }
  return stream;
}

// Whatever the offer says, the devices get only what the host has named.
bool IsAGoodOffer(const std::string& bytes) {
  const absl::StatusOr<Offer> offer = Offer::Decode(bytes);
  if (!offer.ok()) return false;
  const MachineConfig host = {.disks = {{.path = "lent"}},
                              .networks = {{.backend = TapNetwork{"lent"}}},
                              .vsock = VsockConfig{.socket = "lent"}};
  const absl::StatusOr<MachineConfig> config = offer->ConfigOn(host);
  if (!config.ok()) return false;
  for (const DiskConfig& disk : config->disks) {
    Require(disk.path == "lent" || disk.path.empty());
    Require(disk.overlay_path.empty() && disk.vhost_user.empty() && !disk.backing_files);
  }
  Require(std::get<TapNetwork>(config->networks.at(0).backend).name == "lent");
  Require(config->vsock && config->vsock->socket == "lent");
  return CompleteForRestore(*config, *config, absl::UnavailableError("no KVM")).ok();
}

struct PlainMemory final : Sink {
  absl::Status WriteWindow(Window& window, const FrameMask& zeros) override {
    for (const Extent& run : RunsOf(window.offset, window.frames | zeros)) {
      Require(run.end() <= kLandingSize);
    }
    return absl::OkStatus();
  }

  absl::Status Clear(Extent extent) {
    Require(extent.end() <= kLandingSize);
    std::memset(&bytes[extent.offset], 0, extent.size);
    return absl::OkStatus();
  }

  absl::Status Load(std::span<const Extent> extents) {
    for (const Extent& extent : extents) {
      Require(extent.end() <= kLandingSize);
      RETURN_IF_ERROR(missing->Supply(extent.offset, {&bytes[extent.offset], extent.size}));
    }
    return absl::OkStatus();
  }

  migration::Destination AsDestination() {
    const auto unload = [this](std::span<const Extent> extents) {
      for (const Extent& extent : extents) RETURN_IF_ERROR(Clear(extent));
      return absl::OkStatus();
    };
    return {.memory = bytes,
            .data_windows = {{.offset = 0, .size = kWindowSize}},
            .clear = std::bind_front(&PlainMemory::Clear, this),
            .disks = {{0, {.size = kLandingSize, .sink = this}}},
            .flush_disks = absl::OkStatus,
            .missing = missing,
            .unload = unload,
            .load = std::bind_front(&PlainMemory::Load, this),
            .limit_read_ahead = [](uint64_t /*bytes*/) {}};
  }

  std::vector<std::byte> bytes = std::vector<std::byte>(kLandingSize);
  const std::shared_ptr<migration::MissingPages> missing =
      std::make_shared<migration::MissingPages>();
};

}  // namespace

uint64_t FuzzMigration(Input input) {
  SocketPair ends;
  const std::string stream = StreamFrom(input);
  send(ends.one.get(), stream.data(), stream.size(), MSG_DONTWAIT);
  shutdown(ends.one.get(), SHUT_WR);

  PlainMemory memory;
  migration::Target target({.patience = std::chrono::milliseconds(100)});
  const absl::StatusOr<std::string> offer = target.Meet(std::move(ends.other), std::nullopt);
  if (!offer.ok()) return 0;
  const bool is_offer_good = IsAGoodOffer(*offer);

  const auto ignore = [](const absl::Status& /*why*/) {};
  const absl::StatusOr<std::string> state =
      target.Receive(memory.AsDestination(), {.on_warning = ignore, .on_failure = ignore});
  if (!state.ok()) return 0;
  const bool is_state_good = Farewell::Decode(*state).ok();
  target.AwaitHandOver().IgnoreError();
  return is_offer_good && is_state_good ? 1 : 0;
}

}  // namespace kvmcore::fuzz
