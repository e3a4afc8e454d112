# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
}

block_1() {
  start
  await_shell
  vmm snapshot info here/later --json | expect_json '.parents | length == 1 and (.[0] | endswith("base/memory"))'
  vmm ctl --api-sock here/vm.sock stop
  in_guest 'uname -a'
  power_off
}
