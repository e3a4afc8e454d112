#include "set_up.h"

#include <linux/random.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include <array>
#include <chrono>

#include "boot.h"
#include "network.h"
#include "system.h"

namespace agent {
namespace {

void SetClock(std::chrono::nanoseconds time, bool only_forward) {
  if (only_forward && time < std::chrono::system_clock::now().time_since_epoch()) return;
  const auto seconds = floor<std::chrono::seconds>(time);
  const timespec value = {.tv_sec = seconds.count(), .tv_nsec = (time - seconds).count()};
  Check(clock_settime(CLOCK_REALTIME, &value), "cannot set the clock");
}

// The seed is in hexadecimal. Adding it is not enough: it would be used only at the next reseeding.
void Reseed(const std::string& seed) {
  constexpr int kBitsInADigit = 4;
  struct {
    int bits;
    int size;
    std::array<char, 128> bytes;
  } entropy = {};
  entropy.size = static_cast<int>(seed.copy(entropy.bytes.data(), entropy.bytes.size()));
  entropy.bits = entropy.size * kBitsInADigit;
  const Fd random(open("/dev/urandom", O_WRONLY | O_CLOEXEC));
  Check(ioctl(random.get(), RNDADDENTROPY, &entropy), "cannot add entropy");
  Check(ioctl(random.get(), RNDRESEEDCRNG), "cannot reseed");
}

// The image's own hosts stay, but for the line that we wrote for the former name.
void SetHostName(const std::string& name) {
  constexpr auto kOwnAddress = "127.0.1.1";
  Check(sethostname(name.data(), name.size()), "cannot set the host name");
  ReplaceFile("/etc/hostname", name + "\n");

  std::string hosts;
  for (const std::string& line : Split(ReadFile("/etc/hosts"), '\n')) {
    if (!line.empty() && !line.starts_with(kOwnAddress)) hosts += line + "\n";
  }
  if (hosts.find("localhost") == std::string::npos) hosts += "127.0.0.1 localhost\n::1 localhost\n";
  ReplaceFile("/etc/hosts", hosts + kOwnAddress + " " + name + "\n");
}

// "TAG:ro:PATH" or "TAG:rw:PATH".
void MountShare(const std::string& share) {
  const std::vector<std::string> parts = Split(share, ':');
  const std::string path = share.substr(parts.at(0).size() + parts.at(1).size() + 2);
  Mount(parts[0], path, "virtiofs", parts[1] == "ro" ? MS_RDONLY : 0);
}

}  // namespace

void SetUp(const wire::Fields& request) {
  if (const std::optional<int64_t> time = request.Number("time")) {
    SetClock(std::chrono::nanoseconds(*time), request.Number("only-forward") == 1);
  }
  for (const std::string& seed : request.All("seed")) Reseed(seed);
  for (const std::string& name : request.All("hostname")) SetHostName(name);
  for (const std::string& interface : request.All("up")) BringUp(interface.c_str());
  if (request.Number("user-network") == 1) JoinUserNetwork();
  for (const std::string& digits : request.All("mac")) SetMacAddress(digits);
  for (const std::string& share : request.All("share")) MountShare(share);
}

}  // namespace agent
