#!/bin/bash
# META.json has what PGXN requires, and every file that names the release's version agrees.
set -euo pipefail
# shellcheck source=test/common.sh
. "$(dirname "$0")/../../common.sh"

# Prints the value at a path of keys, which must be there.
meta() {
	perl -MJSON::PP -0777 -e '
		my $value = decode_json(<STDIN>);
		$value = $value->{$_} // die "META.json lacks @ARGV\n" for @ARGV;
		print "$value\n"' "$@" <META.json
}

cd "$root"
for key in name abstract maintainer license; do
	meta "$key"
done
[[ $(meta meta-spec version) == 1.0.0 ]] || die 'META.json must follow version 1.0.0 of the specification'
ls "$(meta provides streaming file)" "$(meta provides streaming docfile)"

schema=$(extension_version)
release=$(meta version)
[[ $release =~ ^"$schema"\.(0|[1-9][0-9]*)$ ]] || die "META.json has release $release, but the control file has $schema"
[[ $(meta provides streaming version) == "$schema.0" ]] || die "META.json must provide version $schema.0"
[[ $(grep -m 1 '^## ' CHANGELOG.md) == "## $release" ]] || die "CHANGELOG.md must start with $release"
[[ $(head -n 1 debian/changelog) == *" ($release) "* ]] || die "debian/changelog must start with $release"
