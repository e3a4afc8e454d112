// A whole virtual machine and its life cycle. Every method is safe from any thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include <absl/status/statusor.h>

#include "kvmcore/machine/config.h"
#include "kvmcore/machine/migration.h"
#include "kvmcore/machine/snapshot.h"
#include "kvmcore/machine/stats.h"
#include "kvmcore/memory/guest_memory.h"
#include "kvmcore/paging/pager.h"

namespace kvmcore {

// For `Machine::state`. The last is final.
enum class MachineState : uint8_t { kCreated, kRunning, kPaused, kStopped };

// Why a run ended, if it did not fail.
enum class StopReason : uint8_t {
  kPowerOff,
  kReboot,       // The guest asked for a reset. To grant it, create a new machine.
  kTripleFault,  // Resets a PC too: the guest crashed, or rebooted as `reboot=t` does.
  kStopped,      // By `Stop`.
  // The guest's kernel said so: through its pvpanic driver or, with the default command line, by
  // the kind of reset that it asked for.
  kPanic,
};

class Machine {
 public:
  // Loads the guest and readies it to run. No vCPU thread starts yet.
  static absl::StatusOr<std::unique_ptr<Machine>> Create(const MachineConfig& config);

  // Readies a saved guest to go on. `config` is `snapshot.config()`, perhaps with changes.
  static absl::StatusOr<std::unique_ptr<Machine>> Restore(const Snapshot& snapshot,
                                                          const MachineConfig& config,
                                                          const RestoreOptions& options = {});

  // Takes in the guest that `Migrate` sends from the other end of a stream socket, and returns once
  // that has handed it over. Start it at once. `host` is as for `Fork`, but must name every disk's
  // image, network and vsock socket. An unauthenticated error means that no migration began.
  static absl::StatusOr<std::unique_ptr<Machine>> Receive(Fd connection, const MachineConfig& host,
                                                          const ReceiveOptions& options = {});

  // Stops the guest, joins every thread and returns every descriptor and mapping.
  virtual ~Machine() = default;

  // Starts one thread for each vCPU. A machine starts once, and is paused or stopped from the
  // outset if that was asked for earlier.
  virtual absl::Status Start() = 0;
  // Waits until a started machine has stopped and its callbacks have returned. If a vCPU failed,
  // the error has its registers on further lines.
  virtual absl::StatusOr<StopReason> Wait() = 0;
  // The same, but it gives nothing once `timeout` has passed.
  virtual absl::StatusOr<std::optional<StopReason>> WaitFor(std::chrono::nanoseconds timeout) = 0;
  // For an event loop: a descriptor that is readable once `Wait` would return at once, and from
  // then on. It is the machine's, so do not read or close it.
  virtual absl::StatusOr<int> StoppedDescriptor() = 0;
  // `Start`, then `Wait`.
  absl::StatusOr<StopReason> Run();

  // Returns once no vCPU is in the guest, and none will enter until `Resume`. Devices go on with
  // what they have been given. Pauses do not nest.
  virtual void Pause() = 0;
  virtual void Resume() = 0;
  // Ends the run for good, without waiting.
  virtual void Stop() = 0;
  virtual MachineState state() const = 0;

  // Writes a snapshot, which replaces any that is there. If it fails, that one is still good and
  // the guest goes on. It holds each overlay, and other disks are flushed. Not for callbacks.
  virtual absl::Status Save(const SnapshotFiles& files, const SaveOptions& options) = 0;
  absl::Status Save(const SnapshotFiles& files) { return Save(files, {}); }

  // A live save into memory, for `Restore` to make any number of children from. They share pages
  // with each other and with this machine, and may outlive it. Every writable disk needs an
  // overlay. Not for callbacks, nor while you are writing to `memory()` yourself.
  virtual absl::StatusOr<Snapshot> Capture(const ForkOptions& options) = 0;
  // `Capture`, then `Restore`. Of `host` only what is the host's counts, such as the console and a
  // memory limit. Its disks, networks and vsock socket take the places of this machine's, in order.
  absl::StatusOr<std::unique_ptr<Machine>> Fork(const MachineConfig& host = {},
                                                const ForkOptions& options = {});

  // Moves the guest to a `Receive`, and stops this machine once the guest runs there and needs
  // nothing more. A failure before the hand-over leaves it running here. After that it is left
  // paused, `Resume` has no effect, and another call finishes the move. Not for callbacks.
  virtual absl::Status Migrate(Fd connection, const MigrateOptions& options) = 0;
  // Gives up such a move, and resumes the guest as it was at the hand-over. Make sure first that
  // the target has ended, or two copies will run.
  virtual absl::Status TakeBack() = 0;
  // Of the latest, in either direction.
  virtual MigrationStatus migration() const = 0;

  // Queues input for the console and returns how much fitted; see `SerialPeer::on_room`.
  virtual size_t SendToConsole(std::string_view input) = 0;

  // Returns a stream socket to one of the guest's vsock ports. The error is an unavailable one if
  // nobody listens there.
  absl::StatusOr<Fd> ConnectVsock(uint32_t port,
                                  std::chrono::milliseconds timeout = std::chrono::seconds(10));

  // Asks the guest to shut down. Needs `MachineConfig::keyboard`.
  virtual absl::Status SendCtrlAltDel() = 0;

  // These ask the guest to give up this much of its memory in all, or to have this much
  // hot-plugged, and return before it has. Each needs its device.
  virtual absl::Status SetBalloon(uint64_t bytes) = 0;
  virtual absl::Status SetHotplug(uint64_t bytes) = 0;
  // Cannot turn statistics on or off.
  virtual absl::Status SetBalloonStatsInterval(std::chrono::seconds interval) = 0;
  // Has the guest name its free pages, whose memory the host takes back.
  virtual absl::Status SetFreePageHinting(Hinting hinting) = 0;
  // How far the guest has got with those.
  virtual absl::StatusOr<BalloonStatus> balloon() = 0;
  virtual absl::StatusOr<HotplugStatus> hotplug() = 0;

  // Gives a disk another image, or the same one at its present size.
  virtual absl::Status ReplaceDisk(const std::string& id, const std::filesystem::path& path) = 0;
  // A bucket that changes begins full. `id` is the device's, and is empty for entropy. A guest that
  // migrates takes along the limits that it had when the move began.
  virtual absl::Status SetRateLimit(Traffic traffic, const std::string& id,
                                    const RateLimit& limit) = 0;
  // For a machine that was made with one.
  virtual absl::Status SetMemoryLimit(uint64_t bytes) = 0;

  // With its blanks filled in, and as the calls above have changed it. A restored one has no
  // kernel.
  virtual MachineConfig config() const = 0;
  virtual MachineStats stats() const = 0;
  // To read and write. A machine with slots of your own cannot be saved.
  virtual GuestMemory& memory() = 0;
  // Null for a machine that needs none. Change its limit through `SetMemoryLimit`.
  virtual Pager* pager() = 0;
};

}  // namespace kvmcore
