# shellcheck shell=bash
# Builds the demo guest and the lab from Debian's packages, which are unpacked and never installed.
# Source common.sh first.

# shellcheck source-path=SCRIPTDIR
source "${root:?}/scripts/lib/packages.sh"

# Writes a cpio archive of DIR to standard output.
archive() { (cd "$1" && find . | cpio --quiet --create --format newc --owner 0:0); }

# add_modules KERNEL_DIR TREE MODULE... copies modules into TREE/modules, each after those that it
# needs, and lists them in that order in TREE/modules/order. Built-in ones are passed over.
add_modules() {
local module file name needs
  for module in "${@:3}"; do
    file=$(find "$1" -name "${module//[-_]/[-_]}.ko*")
    name=$(basename "$file" .xz)
    [[ $file && ! -e $2/modules/$name ]] || continue
    IFS=, read -ra needs <<<"$(PATH=$PATH:/usr/sbin modinfo --field depends "$file")"
    add_modules "$1" "$2" "${needs[@]}"
    if [[ $file == *.xz ]]; then xz -dc "$file"; else cat "$file"; fi >"$2/modules/$name"
    echo "$name" >>"$2/modules/order"
  done
}

# make_image NAME ARCH KERNEL_PACKAGE INIT MODULE... leaves a kernel and a BusyBox initrd in
# build/images/NAME.
make_image() {
  once "${images:?}/$1" "$(cat "$root/scripts/lib/$4" "${BASH_SOURCE[0]}") $*" fill_image "$@"
}

fill_image() {
  local image=$images/$1 work=$images/$1/work
need cpio kmod xz-utils
  unpack "$2" "$work/kernel" "$3"
  unpack "$2" "$work/busybox" busybox-static
  mkdir -p "$work"/tree/{bin,dev,modules,proc,sys,tmp}
  cp "$work/busybox/bin/busybox" "$work/tree/bin/"
  cp "$root/scripts/lib/$4" "$work/tree/init"
  touch "$work/tree/modules/order"
  add_modules "$work/kernel" "$work/tree" "${@:5}"
  archive "$work/tree" >"$image/initrd"
  cp "$work"/kernel/boot/vmlinuz-* "$image/kernel"
  cp "$work"/kernel/boot/config-* "$image/config"
  rm -rf "$work"
}

# make_guest_image ARCH
make_guest_image() {
  # Debian's 6.1 has no driver for the generation id, so its clones draw the same random numbers.
  make_image "$1" "$1" "linux-image-6.12-cloud-${1/x86_64/amd64}" guest-init pvpanic-mmio virtio_pci virtio_mmio virtio_blk crc32c_generic ext4 \
    virtio_net vmw_vsock_virtio_transport virtio-rng virtio_balloon virtio_console virtio_mem vmgenid nd_pmem virtio_pmem
}

# make_guest_vmlinux ARCH leaves the guest's kernel beside it, unpacked, as vmlinux.
make_guest_vmlinux() {
  local image=$images/$1
  make_guest_image "$1"
  [[ $1 == x86_64 ]] || ln -sf kernel "$image/vmlinux"
  [[ ! -e $image/vmlinux ]] || return 0
  need zstd
  field() { od --address-radix n --format "u$2" --skip-bytes "$1" --read-bytes "$2" "$image/kernel"; }
  # From the setup header: setup_sects, payload_offset, and payload_length less the size at its end.
  dd if="$image/kernel" status=none bs=1M iflag=skip_bytes,count_bytes \
    skip=$((($(field 0x1f1 1) + 1) * 512 + $(field 0x248 4))) count=$(($(field 0x24c 4) - 4)) |
    zstd --decompress >"$image/vmlinux.new"
  mv "$image/vmlinux.new" "$image/vmlinux"
}

# make_sandbox_guest ARCH leaves in build/images/sandbox-ARCH what `vmm setup` would on such a host.
make_sandbox_guest() {
  local script=$root/vmm/sandbox/set-up-guest.sh
  need cpio kmod xz-utils
  once "$images/sandbox-$1" "$(<"$script")" quietly sh "$script" "$images/sandbox-$1" "${1/x86_64/amd64}"
}

# make_busybox_root ARCH leaves the smallest root for a sandbox in build/images/busybox-ARCH/root.
make_busybox_root() {
  make_guest_image "$1"
  once "$images/busybox-$1" "$(declare -f fill_busybox_root)" fill_busybox_root "$1"
}

fill_busybox_root() {
  local tree=$images/busybox-$1/root name
  mkdir -p "$tree/etc"
  cpio --quiet --extract --make-directories --directory "$tree" bin/busybox <"$images/$1/initrd"
  for name in $("$tree/bin/busybox" --list); do
    [[ -e $tree/bin/$name ]] || ln -s busybox "$tree/bin/$name"
  done
}

# make_test_guests ARCH makes all that lab_tests boots.
make_test_guests() {
  make_guest_vmlinux "$1"
  make_sandbox_guest "$1"
}

# Quotes its arguments for a POSIX shell.
shell_words() {
  local word
  for word; do printf "'%s' " "${word//\'/\'\\\'\'}"; done
}
