# What the cases that install share.  Reading it starts the case again, in a sandbox.
# shellcheck shell=bash

if [[ $(findmnt --noheadings --output SOURCE /usr) != *streaming-sandbox ]]; then
	exec "$(dirname "${BASH_SOURCE[0]}")/sandbox" "$(realpath "$0")"
fi

# shellcheck source=test/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/../common.sh"

unset WITH_ROCKSDB
export PG_CONFIG PG_SUPPORTED_VERSIONS=15 PGHOST=/run/postgresql APT_CONFIG=/run/apt.conf DEBIAN_FRONTEND=noninteractive
echo 'APT::Get { Assume-Yes true; Upgrade false; };' >"$APT_CONFIG"

repository=/run/streaming.git

# The pages say "sudo", which a machine where one is root may lack.
sudo() {
	if [[ $1 == -u ]]; then
		runuser -u "$2" -- "${@:3}"
	else
		"$@"
	fi
}

sql() {
	sudo -u postgres psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 "$@"
}

# Usage: expect WHAT EXPECTED ACTUAL
expect() {
	[[ $3 == "$2" ]] || die "$1: expected"$'\n'"$2"$'\n'"but got"$'\n'"$3"
}

# Usage: code_block PAGE LANGUAGE [HEADING]
#
# Prints the first such block of the page, or the first after the heading.
code_block() {
	awk -v fence='```'"$2" -v heading="${3-}" '
		heading != "" { if ($0 ~ "^#+ " heading "$") heading = ""; next }
		inside && $0 == "```" { found = 1; exit }
		inside { print }
		$0 == fence { inside = 1 }
		END { exit !found }' "$root/$1" || die "$1 has no $2 block ${3:+under \"$3\"}"
}

# Usage: follow PAGE [HEADING]
follow() {
	local commands

	commands=$(code_block "$1" sh "${2-}")
	echo "$commands"
	eval "$commands"
}

# The package is built as users build it.  The other cases save most of the compiler's time.
build_quickly() {
	export COPT='-O0 -g0' MAKEFLAGS
	MAKEFLAGS=-j$(nproc)
}

# Commits the files as they are now to a new repository, and clones that by its URL.
clone_to() {
	local git=(git --git-dir="$repository" --work-tree="$root" -c user.name=test -c user.email=test@example.org)

	git init --quiet --bare "$repository"
	(cd "$root" && "${git[@]}" add --all && "${git[@]}" commit --quiet --no-gpg-sign --no-verify --message=test)
	git clone --quiet "file://$repository" "$1"
}

# Leaves the archive in the current folder, and from then on git fails.
make_archive() {
	clone_to /run/clone
	make -C /run/clone dist
	expect 'what "make dist" leaves for git to see' '' "$(git -C /run/clone status --porcelain)"
	mv /run/clone/streaming-*.zip .
	rm -r /run/clone "$repository"
	mount --bind /bin/false "$(command -v git)"
}

run_first_example() {
	local printed expected

	expected=$(code_block README.md text)
	printed=$(code_block README.md sql | sql | sed 's/ *$//')
	expect "the README's first example" "$expected" "$(tail -n "$(wc -l <<<"$expected")" <<<"$printed")"
}

expect_providers() {
	expect 'state providers' "$1" "$(sql -Atc "SELECT string_agg(name, ' ' ORDER BY name) FROM streaming.state_providers")"
}

# Only the sandbox's own layer, which has all that was written to /usr.
installed_files() {
	(cd /run/layers/usr/upper && find . -type f -path '*streaming*' | LC_ALL=C sort)
}
