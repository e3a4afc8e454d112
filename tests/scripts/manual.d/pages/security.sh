# shellcheck shell=bash
set_up() {
  add_hosts here
  mkdir -p /srv/guest1
  cp "${root:?}/build/images/x86_64/kernel" /srv/guest1/
  cp /srv/guest1/kernel /srv/outside
}

# boots KERNEL
boots() {
  api /srv/guest1/api.sock PUT /boot-source "{\"kernel_image_path\": \"$1\"}" &&
    api /srv/guest1/api.sock PUT /actions '{"action_type": "InstanceStart"}'
}

block_1() {
  start
  eventually api /srv/guest1/api.sock GET / >/dev/null
  if boots /srv/outside >refusal; then die "vmm opened a file outside its directory"; fi
  expect_json '.fault_message | contains("/srv/outside")' <refusal
  boots /srv/guest1/kernel
  vmm ctl --api-sock /srv/guest1/api.sock stop
  finish
}
