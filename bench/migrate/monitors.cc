#include "migrate/monitors.h"

#include <thread>

#include <fmt/core.h>

#include "support/receiver.h"
#include "support/sockets.h"

namespace kvmcore::bench {
namespace {

constexpr auto kMemory = "1088M";  // The guest's GiB, and room for its program and its initrd.

void MustRun(std::vector<std::string> command) {
  const Outcome outcome = Execute(std::move(command));
  if (outcome.status != 0) throw std::runtime_error(outcome.err);
}

class Vmms final : public Monitors {
 public:
  Vmms(const std::string& filler, Way way) : way_(way) {
    source = std::make_unique<Host>(
        Command({"run", "--kernel", GuestPath("traveller"), "--memory", kMemory, "--initrd",
                 files_.Write("filler", filler), "--api-sock", socket_}));
    source->process.AwaitOutput("filled");
    std::vector<std::string> receive = {"receive", "--listen", door()};
    if (way == Way::kAsAClone) {
      MustRun({VmmPath(), "ctl", "--api-sock", socket_, "snapshot", Path("saved")});
      source.reset();  // The clone listens on the same socket.
      source = std::make_unique<Host>(Command({"restore", Path("saved"), "--api-sock", socket_}));
      source->Ask('r');
      receive.insert(receive.end(), {"--snapshot", Path("saved")});
    }
    target = std::make_unique<Host>(Command(receive));
    target->process.AwaitMessage("vmm: listening");
  }

  void Migrate(const std::string& address) override {
    std::vector<std::string> flags;
    if (way_ == Way::kPostCopy) flags = {"--post-copy", "--max-pause", "0"};
    MustRun(MigrateCommand(socket_, address, flags));
  }

 private:
  std::vector<std::string> Command(std::vector<std::string> words) const {
    words.insert(words.begin(), VmmPath());
    words.insert(words.end(), {"--cache-dir", cache_.directory.path()});
    return words;
  }

  const Way way_;
  const std::string socket_ = Path("api");
};

// A client of the QEMU Machine Protocol.
class Qmp {
 public:
  explicit Qmp(const std::string& path) {
    const Endpoint server = Endpoint::Unix(path);
    for (int tries = 0; connect(socket_.get(), &server.address.any, server.size) != 0; ++tries) {
      if (tries == 6000) throw std::runtime_error("QEMU does not listen on " + path);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    Call("qmp_capabilities", "{}");
    Call("migrate-set-capabilities",
         R"({"capabilities": [{"capability": "events", "state": true}]})");
  }

  void Call(const std::string& command, const std::string& arguments) const {
    Send(socket_, fmt::format(R"({{"execute": "{}", "arguments": {}}})", command, arguments));
    Await("\"return\"");
  }

  void Await(const std::string& text) const {
    for (std::string heard; !heard.ends_with(text);) {
      const std::string next = Receive(socket_, 1);
      heard += next;
      if (next.empty() || heard.ends_with("\"error\"") || heard.ends_with("\"failed\"")) {
        throw std::runtime_error("QEMU says: " + heard);
      }
    }
  }

 private:
  const Fd socket_ = Endpoint::Unix("").Open();
};

class Qemus final : public Monitors {
 public:
  explicit Qemus(const std::string& filler) : filler_(files_.Write("filler", filler)) {
    source = std::make_unique<Host>(Command("source", {}));
    target = std::make_unique<Host>(Command("target", {"-incoming", "defer"}));
    source->process.AwaitOutput("filled");
    // Its default would hold it to 128 MiB a second. Its longest pause is 300 ms, as ours is.
    to_source_ = std::make_unique<Qmp>(Path("source"));
    to_source_->Call("migrate-set-parameters", fmt::format(R"({{"max-bandwidth": {}}})", 1_TiB));
    to_target_ = std::make_unique<Qmp>(Path("target"));
    to_target_->Call("migrate-incoming", fmt::format(R"({{"uri": "unix:{}"}})", door()));
  }

  void Migrate(const std::string& address) override {
    to_source_->Call("migrate", fmt::format(R"({{"uri": "unix:{}"}})", address));
    to_target_->Await("\"RESUME\"");
  }

 private:
  std::vector<std::string> Command(const std::string& name, std::vector<std::string> flags) const {
    flags.insert(flags.begin(), {"qemu-system-x86_64",
                                 "-machine",
                                 "microvm,pit=off,pic=off,rtc=off",
                                 "-accel",
                                 "kvm",
                                 "-cpu",
                                 "host",
                                 "-m",
                                 kMemory,
                                 "-nodefaults",
                                 "-no-user-config",
                                 "-nic",
                                 "none",
                                 "-display",
                                 "none",
                                 "-serial",
                                 "stdio",
                                 "-kernel",
                                 GuestPath("traveller"),
                                 "-initrd",
                                 filler_,
                                 "-qmp",
                                 "unix:" + Path(name) + ",server=on,wait=off"});
    return flags;
  }

  const std::string filler_;
  std::unique_ptr<Qmp> to_source_;
  std::unique_ptr<Qmp> to_target_;
};

}  // namespace

uint64_t Host::Ask(char letter) {
  input_.Write({&letter, 1});
  return std::stoull(process.AwaitLine(fmt::format("{}:", letter)).substr(2));
}

std::unique_ptr<Monitors> StartVmms(const std::string& filler, Way way) {
  return std::make_unique<Vmms>(filler, way);
}

std::unique_ptr<Monitors> StartQemus(const std::string& filler) {
  return std::make_unique<Qemus>(filler);
}

}  // namespace kvmcore::bench
