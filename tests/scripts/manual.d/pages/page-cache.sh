# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
  boot here ''
}

block_1() {
  follow
  shows '^/dev/shm/kvmcore-0 holds [1-9][0-9.]* MiB of at most '
  shows "MiB  in use  $PWD/here/base/memory"
  api here/clone.sock GET / | expect_json '.state == "Running"'
}
