# shellcheck shell=bash
# Fresh copies of the checkout, and a fresh Debian. Source common.sh first.

# pack_checkout writes a tar archive of the checkout's files, as they are now, to standard output.
pack_checkout() {
  git -C "${root:?}" ls-files -z --cached --others --exclude-standard |
    tar -c -C "$root" --null --files-from - --ignore-failed-read
}

# copy_repository DIR makes a new repository with those files as its only commit.
copy_repository() {
  git init --quiet "$1"
  pack_checkout | tar -x -C "$1"
  git -C "$1" add --all
  git -C "$1" -c user.name=test -c user.email= commit --quiet --message Copy
}

# make_fresh_debian sets `system` to a new root that has only apt, and a user with sudo. It is in
# `work`, which goes when the script ends. `sudo` is what goes before a command that needs root.
make_fresh_debian() {
  need git mmdebstrap
  work=$(mktemp -d --tmpdir=/var/tmp)
  system=$work/system
  sudo=()
  ((EUID == 0)) || sudo=(sudo)
  trap '"${sudo[@]}" rm -rf --one-file-system "$work"' EXIT

  say "making a fresh Debian"
  quietly "${sudo[@]}" mmdebstrap --variant=apt --include=sudo bookworm "$system"
  "${sudo[@]}" chroot "$system" sh -ec 'useradd --create-home user
    echo "user ALL=(ALL) NOPASSWD: ALL" >/etc/sudoers.d/user'
}

# as_user SCRIPT runs it there. Its mounts end with it.
as_user() {
  # shellcheck disable=SC2016 # It is for that shell.
  "${sudo[@]}" unshare --mount sh -ec 'mount --rbind /dev "$0/dev"; mount -t proc proc "$0/proc"
    exec chroot "$0" runuser --login user --command "set -e; $1"' "$system" "$1"
}
