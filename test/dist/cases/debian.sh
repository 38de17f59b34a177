#!/bin/bash
# The Debian packages build from the archive, run the first example, and are purged without a trace.
set -euo pipefail
# shellcheck source=test/dist/common.sh
. "$(dirname "$0")/../common.sh"

make_archive
unzip -q streaming-*.zip
cd streaming-*/

# As in the next release.  Unlike the other cases, this one builds in a folder apart from the source.
mkdir -p sql/updates
update=streaming--$(extension_version)--999.0.sql
cp test/releases/update.sql "sql/updates/$update"

follow docs/install.md 'As a Debian package'
diff debian/control "$root/debian/control" || die 'run "pg_buildext updatecontrol"'
depends=$(dpkg-query --show --showformat='${Depends}' postgresql-15-streaming)
[[ $depends == *postgresql-15* && $depends != *rocksdb* ]] || die "the package depends on: $depends"
ls "/usr/share/postgresql/15/extension/$update" /usr/share/postgresql/15/streaming/prometheus/alerts.yml \
	/usr/include/postgresql/15/server/extension/streaming/state_provider.h

follow docs/install.md 'Loading it'
run_first_example
expect_providers 'btree memory'

follow docs/install.md 'With RocksDB'
expect_providers 'btree memory rocksdb'
sql -c "SELECT streaming.check_state_provider('rocksdb', steps => 100)"

sql -c 'DROP EXTENSION streaming CASCADE'
pg_conftool 15 main remove shared_preload_libraries
apt-get purge postgresql-15-streaming
expect 'files left by the purge' '' "$(installed_files)"
pg_ctlcluster 15 main restart
