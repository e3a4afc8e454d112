# shellcheck shell=bash
set_up() {
  add_hosts source target here
  for host in source target here; do give_guest "$host"; done
  give_certificate source source
  give_certificate target target
}

# The hosts share the lab's network, so the source's tap has another name. Only the target's has an address.
block_1() {
  ip tuntap add tap0 mode tap
  ip tuntap add tap1 mode tap
  ip address add 192.168.7.1/24 dev tap0
  ip link set tap0 up
  boot source '--disk root.img,overlay --net tap=tap1'
  in_guest 'ifconfig eth0 192.168.7.2 && word=remembered && echo written >/file && sync' guest

  start target
  await 'listening on' target
  follow source
  finish guest
  in_guest 'set | grep word=.remembered && echo 3 >/proc/sys/vm/drop_caches && grep written /file' target
  in_guest 'ping -c 1 192.168.7.1' target
  vmm ctl --api-sock target/vm.sock stop
  finish target
  ip link delete tap0
  ip link delete tap1
}

# The old host is this one without CLFLUSHOPT.
block_2() {
  vmm doctor --json | expect_json '.cpu_baseline | contains(",clflushopt,")'
  # shellcheck disable=SC2016 # It is for that program.
  add_program ssh '[ "$1" = old ] && shift && "$@" | sed s/,clflushopt,/,/'
  start
  await_shell
  in_guest 'grep -qw sse2 /proc/cpuinfo && ! grep -qw clflushopt /proc/cpuinfo'
  power_off
}
