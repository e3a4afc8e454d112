# shellcheck shell=bash
set_up() {
  add_hosts one other
  give_guest one
  give_store one other
  boot one '--disk root.img'
}

block_1() {
  in_guest 'word=remembered && echo written >/file && sync' guest
  follow one
  power_off guest
  rm -r one/base one/root.img

  start other
  in_guest 'set | grep word=.remembered && echo 3 >/proc/sys/vm/drop_caches && grep written /file' other
  power_off other
}
