# shellcheck shell=bash
set_up() {
  add_hosts here
  give_apt
  give_registry here
}

block_1() {
  echo 'import os; open("/mnt/seed", "w").write(os.environ["SEED"])' >here/job.py
  follow
  expect "what the job wrote to the share" "$(<here/seed)" 1
}

block_2() {
  echo 'import os; os.mkdir("/results"); open("/results/answer", "w").write(str(6 * 7))' >here/job.py
  on here vmm run --root docker://python:3.11-slim --api-sock box --detach -- sleep infinity
  on here vmm exec --api-sock box -- python3 - <here/job.py
  follow
  on here vmm exec --api-sock box -- cat /tmp/job.py | cmp - here/job.py
  expect "the result" "$(<here/results/answer)" 42
}
