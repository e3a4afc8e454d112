# shellcheck shell=bash
jail=/srv/jailer/vmm/guest1/root

set_up() {
  add_hosts here
  mount_cgroups
  mkdir -p "$jail"
  install --mode 644 "${root:?}/build/images/x86_64/vmlinux" "$jail/vmlinux"
  install --mode 644 "$root/build/images/x86_64/initrd" "$jail/initrd.img"
}

block_1() {
  start
  await_shell
  local process
  process=$(<"$jail/vmm.pid")
  grep -Eq '^Uid:\s10001\s' "/proc/$process/status"
  grep -qx "$process" /sys/fs/cgroup/vmm/guest1/cgroup.procs
  expect memory.max "$(</sys/fs/cgroup/vmm/guest1/memory.max)" $((1 << 30))
  vmm ctl --api-sock "$jail/api" stop
  finish
}
