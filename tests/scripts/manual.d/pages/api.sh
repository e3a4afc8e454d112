# shellcheck shell=bash
set_up() {
  add_hosts here
  give_guest here
  echo '{"boot-source": {"kernel_image_path": "vmlinuz", "initrd_path": "initrd.img"},
    "machine-config": {"vcpu_count": 1, "mem_size_mib": 256}}' >here/vm.json
}

block_1() {
  follow
  api here/vm.sock GET / | expect_json '.state == "Paused"'
  api here/vm.sock GET /machine-config | expect_json '.mem_size_mib == 256'
}
