// The soak's guest, which never stops checking its memory and its disk, and a `vmm` that has it.
#pragma once

#include <csignal>
#include <memory>

#include "support/api.h"
#include "support/pipe.h"
#include "support/receiver.h"

namespace kvmcore::soak {

using Words = std::vector<std::string>;

// Answers each line of input once both loops have gone round again. A child may live for only one
// answer, so each also reads all that must have lasted: the kept file, and the whole disk.
inline constexpr auto kScript = R"sh(
mkdir /tmp; mount -t tmpfs t /tmp; mount -o remount,ro /; cd /tmp
head -c 65536 /dev/urandom >noise; head -c 1048576 /dev/zero >mirror
for i in $(seq 128); do echo $i; cat noise; done >kept; md5sum kept >sum
while :; do
  memcheck 24 | grep -q ' 0 wrong' && md5sum -cs sum || touch wrong
  touch memory.done
done &
disk() { dd bs=64k count=1 status=none "$@"; }
block() { (echo $1; cat noise) | head -c 65536; }
i=0; while :; do
  block $i >new; disk if=new of=/dev/vdb seek=$((i % 16)) oflag=direct || touch wrong
  disk if=new of=mirror seek=$((i % 16)) conv=notrunc
  block $((i - 15)) >old
  [ $i -lt 15 ] || disk if=/dev/vdb skip=$(((i + 1) % 16)) iflag=direct | cmp -s - old || touch wrong
  if [ ! -e disk.done ]; then
    disk if=/dev/vdb bs=1M iflag=direct | cmp -s - mirror || touch wrong
    touch disk.done
  fi
  i=$((i + 1)); sleep 0.05
done &
echo ready
while read -r check && [ "$check" != end ]; do
  rm -f ./*.done; md5sum -cs sum || touch wrong
  until [ -e memory.done ] && [ -e disk.done ]; do sleep 0.2; done
  echo "check $check: $(ls wrong 2>/dev/null; dmesg -r | grep '^<[0-3]')."
done
)sh";

inline Words Joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

inline Words Limited(Words words) { return Joined(std::move(words), {"--memory-limit", "80M"}); }

// Returns what it printed.
inline std::string MustExecute(const Words& command) {
  const Outcome outcome = Execute(command);
  if (outcome.status == 0) return outcome.out;
  throw std::runtime_error(testing::PrintToString(command) + ": " + outcome.err);
}

// For what can take the lab longer than the minute that `Eventually` allows.
template <typename Condition>
void Await(const std::string& what, const Condition& condition) {
  for (int minute = 0; minute < 5; ++minute) {
    if (Eventually(condition)) return;
  }
  throw std::runtime_error("waited in vain for " + what);
}

// The number under the first `key`.
inline uint64_t NumberIn(const std::string& json, const std::string& key) {
  const std::string label = fmt::format("\"{}\":", key);
  return std::stoull(json.substr(json.find(label)).substr(label.size()));
}

// Each has a console of its own, since a child or a target would take another's input.
class Vmm {
 public:
  struct Awaiting {
    Words flags;
  };

  explicit Vmm(const Words& command)
      : served_(std::make_unique<ServedVmm>(command, console_.reader.get())) {}
  explicit Vmm(const Awaiting& awaiting)
      : receiver_(std::make_unique<Receiver>(awaiting.flags, console_.reader.get())) {}

  Process& process() { return served_ ? served_->process : receiver_->process; }
  const std::string& socket() const { return served_ ? served_->socket : receiver_->socket; }
  // Where one that awaits its guest listens.
  const std::string& address() const { return receiver_->address; }

  Words CtlCommand(const Words& words) const {
    return Joined({VmmPath(), "ctl", "--api-sock", socket()}, words);
  }
  void Ctl(const Words& words) const { MustExecute(CtlCommand(words)); }
  uint64_t Get(const std::string& path, const std::string& key) const {
    return NumberIn(Must(CallControl(socket(), {.method = "GET", .path = path})), key);
  }

  void Check() {
    Type(std::to_string(++checks_));
    const std::string start = fmt::format("check {}: ", checks_);
    const std::string answer = process().AwaitLine(start);
    if (answer != start + ".\r") throw std::runtime_error("the guest found a fault in " + answer);
  }

  void PowerOff() {
    Type("end");
    ExpectExit(0);
  }
  void Stop() {
    Ctl({"stop"});
    ExpectExit(0);
  }
  void Kill() {
    kill(process().pid(), SIGKILL);
    ExpectExit(128 + SIGKILL);
  }
  void ExpectExit(int status) {
    const Outcome outcome = process().Wait();
    EXPECT_EQ(outcome.status, status) << outcome.err;
  }

 private:
  void Type(const std::string& text) const {
    const std::string line = text + "\n";
    MustSucceed(write(console_.writer.get(), line.data(), line.size()), "write");
  }

  const PipeEnds console_;
  // It is one of these two.
  const std::unique_ptr<ServedVmm> served_;
  const std::unique_ptr<Receiver> receiver_;
  int checks_ = 0;
};

}  // namespace kvmcore::soak
