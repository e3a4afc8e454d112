# shellcheck shell=bash
set_up() { mkdir here; }

# Pages of 4 KiB take 8 bytes of table each, which for 64 GiB is 128 MiB.
block_1() {
  follow
  shows '^table memory .* 128\.[0-9]+ MiB after'
}
