# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
  ln -sf "${root:?}/build/images/x86_64/kernel" here/vmlinuz # This page boots it as Debian ships it.
}

block_1() {
  start
  await_shell
  in_guest 'test -e /on-the-disk'
  in_guest 'grep -E "MemTotal: +(19|20)[0-9]{5} kB" /proc/meminfo'
  in_guest 'ip link set eth0 up && udhcpc -n -q -s /dev/null 2>&1 | grep "lease of 10.0.2.15"'
  power_off
}
