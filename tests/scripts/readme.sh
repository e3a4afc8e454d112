# shellcheck shell=bash
# Takes blocks of code out of the README and the manual.

# code_block FILE LANGUAGES [N] prints the file's Nth block in one of those languages, which have `|`
# between them, or fails. A block with no label counts as `console` if it begins as a command does.
code_block() {
  awk -v languages="^($2)\$" -v wanted="${3:-1}" '
    /^ *(```|~~~)/ {
      if (found) exit
      inside = !inside
      first_line = NR + 1
      language = $0
      sub(/^[ `~]+/, "", language)
      sub(/ .*/, "", language)
      next
    }
    inside && NR == first_line {
      if (language == "" && /^ *([a-z]*\$ |vmm |sudo |scripts\/)/) language = "console"
      found = language ~ languages && ++count == wanted
    }
    found { print }
    END { exit !found }' "$1"
}

# readme_block LANGUAGE [N] prints the README's Nth block of code in that language, or fails.
readme_block() { code_block "${root:?}/README.md" "$@"; }

# follow_readme N runs the README's Nth block of shell, and fails if any line of it does. It takes
# a shell of its own, since `set -e` has no effect in a function that is being tested for failure.
# That shell has the functions that the caller has exported.
follow_readme() {
  local block
  block=$(readme_block sh "$1")
  quietly bash -e -o pipefail -c "$block"
}
