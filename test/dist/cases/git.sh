#!/bin/bash
# The README's commands install a clone, here without RocksDB, and its first example runs.
set -euo pipefail
# shellcheck source=test/dist/common.sh
. "$(dirname "$0")/../common.sh"

clone_to streaming
cd streaming
rm -r /usr/include/rocksdb

build_quickly
follow README.md
run_first_example
expect_providers 'btree memory'
expect 'what the build leaves for git to see' '' "$(git status --porcelain)"

make --dry-run installcheck &>/run/planned
grep '^skip_errors skipped: .*rocksdb' /run/planned || die 'installcheck would need the missing provider'
