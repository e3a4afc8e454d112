# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
}

block_1() {
  start
  await_shell
  vmm snapshot verify here/checkpoint >/dev/null
  api here/vm.sock GET / | expect_json '.state == "Running"'
  vmm ctl --api-sock here/vm.sock stop
  in_guest 'test -e /on-the-disk && touch /written && sync'
  vmm ctl --api-sock here/child.sock stop
  finish
}
