# shellcheck shell=bash
# Unpacks Debian's packages, for either architecture, without installing them. Source common.sh first.

images=${root:?}/build/images

# private_apt ARCH PROGRAM ARGUMENT... runs apt-get or apt-cache with package lists of our own, which
# need no privileges to update, on a system where nothing is installed.
private_apt() {
  local arch=${1/x86_64/amd64} state=$images/apt/$1
  mkdir -p "$state/lists/partial" "$state/cache"
  "$2" -o "Dir::State::Lists=$state/lists" -o "Dir::Cache=$state/cache" -o Dir::State::Status=/dev/null \
    -o "APT::Architecture=$arch" -o "APT::Architectures=$arch" \
    -o "APT::Sandbox::User=$(id -un)" -o Debug::NoLocking=1 "${@:3}"
}

update_lists() {
  [[ ${fresh_lists-} == "$1" ]] || quietly private_apt "$1" apt-get update
  fresh_lists=$1
}

# closure_of ARCH PACKAGE... prints those and all that they need, a line each. Update the lists first.
closure_of() {
  private_apt "$1" apt-get install --simulate --no-install-recommends "${@:2}" | awk '/^Inst/ { print $2 }'
}

# unpack ARCH DIR PACKAGE... Of a kernel's meta-package, unpacks the kernel that it stands for today.
unpack() {
  local packages=("${@:3}") file
  update_lists "$1"
  if [[ $3 == linux-image-* ]]; then
    packages=("$(private_apt "$1" apt-cache depends "$3" | awk '/Depends: linux-image/ { print $2 }')")
    [[ ${packages[0]} ]] || die "apt does not offer $3; are Debian 12's security updates among its sources?"
  fi
  mkdir -p "$2"
  (cd "$2" && quietly private_apt "$1" apt-get download "${packages[@]}")
  for file in "$2"/*.deb; do
    dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink --no-same-owner -C "$2"
    rm "$file"
  done
}

# once DIR RECIPE COMMAND... has COMMAND fill DIR, unless it was last filled by the same recipe.
once() {
  local recipe lock
  recipe=$(sha256sum <<<"$2")
  mkdir -p "$images"
  exec {lock}>"$1.lock"
  flock "$lock"
  if [[ ! -f $1/recipe || $(<"$1/recipe") != "$recipe" ]]; then
    say "making ${1#"$root"/}"
    rm -rf "$1"
    mkdir "$1"
    "${@:3}"
    echo "$recipe" >"$1/recipe"
  fi
  exec {lock}>&-
}

# What an arm64 build links against, and what the arm64 lab has in place of the host's /usr.
make_arm64_root() {
  # shellcheck disable=SC2154 # From common.sh.
  local wanted=("${libraries[@]}" "${test_tools[@]}" bash coreutils dash diffutils findutils grep gzip libc-bin
    mount sed tar util-linux)
  once "$images/arm64-root" "${wanted[*]}" fill_arm64_root "$images/arm64-root" "${wanted[@]}"
}

fill_arm64_root() {
  local closure name link
  update_lists arm64
  closure=$(closure_of arm64 "${@:2}")
  mapfile -t closure <<<"$closure"
  for name in bin sbin lib; do mkdir -p "$1/usr/$name" && ln -s "usr/$name" "$1/$name"; done
  unpack arm64 "$1" "${closure[@]}"
  # The linker would follow an absolute link out into the host's libraries.
  find "$1/usr/lib" -name '*.so*' -lname '/*' | while read -r link; do
    ln -sfr "$1$(readlink "$link")" "$link"
  done
}
