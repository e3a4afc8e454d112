# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
}

answers_on_2222() { [[ $(timeout 5 head -n 1 </dev/tcp/127.0.0.1/2222) == from-port-22 ]]; }

block_1() {
  echo some-data >here/data.img
  start
  await_shell
  in_guest 'test -e /on-the-disk && grep some-data /dev/vdb && grep 1 /sys/block/vdb/ro'
  in_guest 'ifconfig eth0 10.0.2.15 && { nc -ll -p 22 -e echo from-port-22 & }'
  eventually answers_on_2222
  power_off
}

block_2() {
  follow
  ip -json address show tap0 | expect_json '.[0] | any(.flags[]; . == "UP") and .addr_info[0].local == "192.168.7.1"'
  boot here '--net tap=tap0'
  in_guest 'ifconfig eth0 192.168.7.2 && ping -c 1 192.168.7.1' guest
  power_off guest
  ip link delete tap0
}

# Without its limit the entropy takes a fraction of a second, even here.
block_3() {
  start
  await_shell
  in_guest 'test -e /on-the-disk && test -e /sys/class/net/eth0'
  local began=$SECONDS
  in_guest 'dd if=/dev/hwrng of=/dev/null bs=4k count=8 iflag=fullblock'
  ((SECONDS - began >= 6)) || die "32 KiB of entropy came at more than 4 KiB a second"
  power_off
}
