# shellcheck shell=bash
# The Python package and its tools. Source common.sh and packages.sh first.

python_tools=${images:?}/python-tools

# On Debian's own Python, which is the one that the lab has.
make_python_tools() {
  need python3-dev python3-venv
  once "$python_tools" "$(<"${root:?}/python/requirements.txt")" fill_python_tools
}

fill_python_tools() {
  quietly /usr/bin/python3 -m venv "$python_tools"
  quietly "$python_tools/bin/pip" install --requirement "$root/python/requirements.txt"
}

# configure_with_python PRESET
configure_with_python() {
  make_python_tools
  configure "$1"
  quietly flock "$root/build/$1" cmake "$root/build/$1" -D KVMCORE_BUILD_PYTHON=ON \
    -D "Python_EXECUTABLE=$python_tools/bin/python"
}

# Lays out what a wheel would hold in `python_package`, without compiling the library again.
stage_python_package() {
  python_package=$root/build/release/python/package
  configure_with_python release
  build release kvmcore_python
  rm -rf "$python_package"
  quietly cmake --install "$root/build/release" --component python --prefix "$python_package"
  cp -r "$root/python/kvmcore" "$python_package/"
}
