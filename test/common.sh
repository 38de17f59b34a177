# Shared by the scripts beside this file.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

BUILD_DIR=$(realpath -m "${BUILD_DIR:-$root/build}")
export BUILD_DIR

# Debian's unversioned pg_config answers for the newest major installed.
debian_pg_config=/usr/lib/postgresql/15/bin/pg_config
PG_CONFIG=${PG_CONFIG:-$debian_pg_config}

# Tests must not pass for want of the provider.
export WITH_ROCKSDB=${WITH_ROCKSDB:-yes}

# A prefix for commands that PostgreSQL refuses to run as root.
as_server_user=()
if ((EUID == 0)); then
	# shellcheck disable=SC2034 # The scripts use it.
	as_server_user=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi

die() {
	echo "${0##*/}: $*" >&2
	exit 2
}

give_to_server_user() {
	if ((EUID == 0)); then
		chown -R nobody: "$@"
	fi
}

# Installs what a scratch server needs, and the packages named.
need_packages() {
	local packages=(gcc libc6-dev make procps "$@")

	if [[ $PG_CONFIG == "$debian_pg_config" ]]; then
		packages+=(postgresql-15 postgresql-server-dev-15)
	fi
	if [[ $WITH_ROCKSDB == yes ]]; then
		packages+=(librocksdb-dev)
	fi
	"$root/test/packages" "${packages[@]}"
}

# Other majors borrow the Perl modules of Debian's, and upgrade from it.
need_test_packages() {
	need_packages libipc-run-perl python3 postgresql-15 postgresql-server-dev-15 postgresql-15-hll postgresql-15-tdigest eatmydata chromium
}

# The folder of PGXS that holds the test programs of the installation that a pg_config describes.
pgxs_test_dir() {
	local pgxs

	pgxs=$("$1" --pgxs)
	echo "${pgxs%/makefiles/*}/test"
}

extension_version() {
	sed -n "s/^default_version = '\(.*\)'/\1/p" "$root/streaming.control"
}

# Prints an extension that an SQL script creates and the server lacks, or fails if there is none.
lacking_extension() {
	local extension

	while read -r extension; do
		if [[ $extension != streaming && ! -e $("$PG_CONFIG" --sharedir)/extension/$extension.control ]]; then
			echo "$extension"
			return 0
		fi
	done < <(sed -nE 's/^CREATE EXTENSION (\w+);$/\1/p' "$1")
	return 1
}
