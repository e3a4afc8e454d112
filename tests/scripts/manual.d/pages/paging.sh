# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
  mount_cgroups
  mkdir /sys/fs/cgroup/paging
  echo $$ >/sys/fs/cgroup/paging/cgroup.procs
}

# The guest writes 600 MiB that are not zeros. Beside the limit, the host may hold vmm's own memory.
block_1() {
  start
  await_shell
  in_guest 'mount -t tmpfs none /tmp && yes | head -c 1048576 >/tmp/0'
  # shellcheck disable=SC2016 # It is for the guest's shell.
  in_guest 'cat $(yes /tmp/0 | head -n 600) >/tmp/all && tail -c 1048576 /tmp/all | cmp - /tmp/0'
  in_guest 'head -c 1048576 /tmp/all | cmp - /tmp/0'
  local held
  held=$(awk '$1 == "anon" { print int($2 / 2^20) }' /sys/fs/cgroup/paging/memory.stat)
  ((held > 256 && held < 512 + 32)) || die "the host holds $held MiB"
  power_off
}
