# shellcheck shell=bash
set_up() {
  ln -s "${root:?}" here
  "$root/scripts/demo" --arch arm64 -- true # The block has none of the variables that apt may need.
}

block_1() {
  start
  type_in 'uname -m; exit'
  finish
  shows aarch64
}
