# A StreamingNode of the oldest major, where test/tap provides one; else of the major under test.
package OldNode;

use strict;
use warnings;
use parent 'StreamingNode';

use File::Basename qw(dirname);
use File::Spec;
use List::Util qw(first);

# Where the programs of the major under test are.
sub new_bindir
{
	return first { -x "$_/pg_upgrade" } File::Spec->path;
}

# State is compressed with lz4 where the server has it, and pg_upgrade then needs that of the new one.
sub can_be_upgraded
{
	my ($configure) = PostgreSQL::Test::Utils::run_command([ new_bindir() . '/pg_config', '--configure' ]);

	return scalar $configure =~ /--with-lz4/;
}

sub new
{
	my ($class, $name, %params) = @_;

	$params{install_path} = dirname($ENV{OLD_BINDIR}) if $ENV{OLD_BINDIR};
	return $class->SUPER::new($name, %params);
}

# PostgreSQL 15.20 gives columns an option that earlier releases of later majors reject,
# so that they can restore or upgrade none of its tables.  For those, this removes it.
# Composite types keep it: their values refer to it, and those releases do not dump it.
sub drop_unknown_options
{
	my ($self, @databases) = @_;

	return if !$ENV{OLD_BINDIR} || PostgreSQL::Test::Utils::slurp_file(new_bindir() . '/pg_dump') =~ /pg_attver/;
	$self->safe_psql($_, <<~'END') for @databases;
		UPDATE pg_attribute SET attoptions = NULL FROM pg_class c
		WHERE c.oid = attrelid AND relkind <> 'c' AND attoptions::text ~ '^\{pg_attver=\d+\}$'
		END
	return;
}

1;
