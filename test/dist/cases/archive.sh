#!/bin/bash
# The archive of "make dist" installs without git, runs the first example and "make installcheck", and uninstalls.
set -euo pipefail
# shellcheck source=test/dist/common.sh
. "$(dirname "$0")/../common.sh"

make_archive
version=$(unzip -p streaming-*.zip '*/META.json' | perl -MJSON::PP -0777 -ne 'print decode_json($_)->{version}')
expect 'the archive' "streaming-$version.zip" "$(ls)"
expect 'its folder' "streaming-$version" "$(unzip -Z1 streaming-*.zip | cut -d / -f 1 | sort -u)"

build_quickly
follow docs/install.md 'From source'
follow docs/install.md 'Loading it'
run_first_example
expect_providers 'btree memory rocksdb'

# A stock cluster is told what it lacks.
! runuser -u postgres -- make installcheck &>/run/refused || die 'installcheck ran on a stock cluster'
grep 'HINT: .*max_prepared_transactions' /run/refused

# The other suites run all of the scripts.  These need the provider, the workers and prepared transactions.
MAKEFLAGS='REGRESS=state_providers ISOLATION=capture_prepared' follow docs/install.md 'Checking an installation' | tee /run/checked
expect 'scripts that passed' 2 "$(grep -c '\.\.\. ok ' /run/checked)"

make uninstall
expect 'files left by "make uninstall"' '' "$(installed_files)"
make clean
unzip -q ../streaming-*.zip -d /run/unpacked
diff --recursive --brief . /run/unpacked/streaming-*
