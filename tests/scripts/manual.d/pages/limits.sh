# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
}

block_1() {
  start
  finish here 2
  expect "the message" "$(output)" "$(shell_block limits 1 | tail --lines +2)"
}
