# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
  qemu-img convert -O qcow2 here/root.img here/debian.qcow2
}

block_1() {
  cp here/debian.qcow2 here/disk.qcow2
  start
  await_shell
  in_guest 'test -e /on-the-disk && touch /written && sync'
  power_off
  vmm snapshot info here/ready --json | expect_json '.held_disks | length == 1'
  vmm ctl --api-sock here/vm.sock stop
  cmp here/debian.qcow2 here/disk.qcow2
}

block_2() {
  start
  await_shell
  in_guest 'echo by-the-guest >/written && mount -o remount,ro /'
  power_off
  qemu-img convert --force-share -O raw here/disk.qcow2 disk.raw
  expect "the file in the image" "$(debugfs -R 'cat /written' disk.raw 2>/dev/null)" by-the-guest
}
