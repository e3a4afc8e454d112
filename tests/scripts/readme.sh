# shellcheck shell=bash
# readme_block LANGUAGE [N] prints the README's Nth block of code in that language, or fails.
readme_block() {
  awk -v fence='```'"$1" -v wanted="${2:-1}" '
    inside && /^```/ { exit }
    inside { print }
    $0 == fence && ++count == wanted { inside = 1 }
    END { exit !inside }' "${root:?}/README.md"
}
