// Work for a `ShellGuest` on a root disk, which notices any page or block that goes wrong.
#pragma once

#include "support/shell_guest.h"

namespace kvmcore {

// One loop checks new memory and old. The other writes a ring of files past the guest's cache, and
// reads back the oldest.
inline constexpr auto kCheckUnderLoad = {
    "mkdir /tmp /ring; mount -t tmpfs t /tmp; head -c 65536 /dev/urandom >/tmp/noise",
    "for i in $(seq 64); do echo $i; cat /tmp/noise; done >/tmp/kept; md5sum /tmp/kept >/tmp/sum",
    "(while :; do memcheck 8 | grep -q ' 0 wrong' && md5sum -cs /tmp/sum || touch /tmp/wrong; "
    "touch /tmp/memory.done; done) & true",
    "block() { (echo $1; cat /tmp/noise) | head -c 65536; }; io() { dd bs=64k status=none $@; }",
    "(i=0; while :; do block $i >/tmp/new; io if=/tmp/new of=/ring/$((i % 4)) oflag=direct "
    "|| touch /tmp/wrong; block $((i - 3)) >/tmp/old; [ $i -lt 3 ] || "
    "io if=/ring/$(((i + 1) % 4)) iflag=direct | cmp -s - /tmp/old || touch /tmp/wrong; "
    "i=$((i + 1)); [ $((i % 4)) != 0 ] || touch /tmp/disk.done; done) & true"};

// Empty unless a check has failed, once both loops have gone round again.
inline std::string FaultsOf(ShellGuest& guest) {
  return guest.Run(
      "rm -f /tmp/*.done; until [ -e /tmp/memory.done ] && [ -e /tmp/disk.done ]; do sleep 0.5; "
      "done; ls /tmp/wrong 2>/dev/null; dmesg | grep -E 'EXT4-fs error|I/O error|BUG:'");
}

}  // namespace kvmcore
