#!/bin/sh
# Usage: set-up-guest.sh DIRECTORY ARCHITECTURE [PACKAGE]
# Leaves Debian's cloud kernel, and an initrd of its modules, in DIRECTORY/guest, and prints its
# version. It needs no privileges. `vmm setup` carries a copy of it.
set -eu
shelf=$1 architecture=$2 package=${3-}
PATH=$PATH:/usr/sbin

die() {
  echo "vmm: $*" >&2
  exit 1
}

for program in cpio:cpio dpkg-deb:dpkg modinfo:kmod xz:xz-utils; do
  command -v "${program%:*}" >/dev/null || die "this needs ${program%:*}; install Debian's package ${program#*:}"
done
work=$(mktemp -d "$shelf/guest.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM

# With package lists of its own, apt needs no root.
apt() {
  program=$1
  shift
  "$program" -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o Dir::State::Status=/dev/null \
    -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" \
    -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1 "$@"
}

# Debian 12's own kernel is 6.1, whose clones would draw the same random numbers until the agent reseeds them.
download() {
  command -v apt-get >/dev/null || die "this host has no apt; give Debian's cloud kernel with --package"
  mkdir -p "$work/lists/partial" "$work/cache"
  apt apt-get -qq update >"$work/log" 2>&1 || die "apt cannot get its lists: $(tail -n 3 "$work/log")"
  for family in linux-image-6.12-cloud linux-image-cloud; do
    name=$(apt apt-cache depends "$family-$architecture" 2>/dev/null | awk '/Depends: linux-image/ { print $2 }')
    [ -z "$name" ] || break
  done
  [ -n "$name" ] || die "apt does not offer Debian's cloud kernel; give it with --package"
  (cd "$work" && apt apt-get -qq download "$name") >"$work/log" 2>&1 ||
    die "apt cannot download $name: $(tail -n 3 "$work/log")"
  package=$(echo "$work"/*.deb)
}

# Adds it after those that it needs, unless it is built in. A subshell keeps each call's variables apart.
add_module() (
  file=$(find "$work/kernel" -name "$(echo "$1" | sed 's/[-_]/[-_]/g').ko*")
  name=$(basename "$file" .xz)
  [ -n "$file" ] && [ ! -e "$work/tree/modules/$name" ] || exit 0
  for needed in $(modinfo --field depends "$file" | tr , ' '); do add_module "$needed"; done
  xz --decompress --force --stdout "$file" >"$work/tree/modules/$name"
  echo "$name" >>"$work/tree/modules/order"
)

[ -n "$package" ] || download
[ "$(dpkg-deb --field "$package" Architecture)" = "$architecture" ] || die "$package is not for $architecture"
dpkg-deb --extract "$package" "$work/kernel"
set -- "$work"/kernel/boot/vmlinuz-*
[ -f "$1" ] || die "$package holds no kernel"
version=${1##*/vmlinuz-}

mkdir -p "$work/tree/modules" "$work/guest"
for module in pvpanic-mmio virtio_pci virtio_mmio virtio_blk vmw_vsock_virtio_transport virtio_net \
  virtio_balloon virtio_mem virtio-rng nd_pmem virtio_pmem virtiofs vmgenid crc32c_generic ext4 squashfs erofs overlay; do
  add_module "$module"
done
(cd "$work/tree" && find modules | cpio --quiet --create --format newc --owner 0:0) >"$work/guest/modules"
cp "$1" "$work/guest/kernel"
sync "$work/guest/kernel" "$work/guest/modules"

# One renaming of a link gives both files their place.
[ -d "$shelf/guest-$version" ] || mv -T "$work/guest" "$shelf/guest-$version"
ln -s "guest-$version" "$work/link"
mv -T "$work/link" "$shelf/guest"
echo "$version"
