# shellcheck shell=bash
# readme_block LANGUAGE [N] prints the README's Nth block of code in that language, or fails.
readme_block() {
  awk -v fence='```'"$1" -v wanted="${2:-1}" '
    inside && /^```/ { exit }
    inside { print }
    $0 == fence && ++count == wanted { inside = 1 }
    END { exit !inside }' "${root:?}/README.md"
}

# follow_readme N runs the README's Nth block of shell, and fails if any line of it does. It takes
# a shell of its own, since `set -e` has no effect in a function that is being tested for failure.
# That shell has the functions that the caller has exported.
follow_readme() {
  local block
  block=$(readme_block sh "$1")
  quietly bash -e -o pipefail -c "$block"
}
