# Saves the programs of one run from each repeating the same initdb.
package InitdbTemplate;

use strict;
use warnings;

use Carp                    qw(croak);
use File::Path              qw(remove_tree);
use PostgreSQL::Test::Utils ();

# Copies share a system identifier, by which the extension tells clusters apart.  So a program gets only one.
my $taken = 0;

sub _copy
{
	my ($from, $to) = @_;

	system('cp', '-a', $from, $to) == 0 or croak "could not copy $from to $to";
	return;
}

# Calls a function that runs a plain initdb for this directory.  The first program keeps the result; others copy it.
sub reuse_in
{
	my ($data_dir, $function) = @_;
	my $template = $ENV{STREAMING_INITDB_TEMPLATE};
	my $run = \&PostgreSQL::Test::Utils::system_or_bail;

	return $function->() if !$template || $taken++;

	# The server's modules cannot do this before PostgreSQL 17.
	no warnings 'redefine'; ## no critic (ProhibitNoWarnings)
	local *PostgreSQL::Test::Utils::system_or_bail = sub {
		return $run->(@_) if $_[0] ne 'initdb';
		return _copy($template, $data_dir) if -d $template;

		$run->(@_);
		_copy($data_dir, "$template.$$");
		rename "$template.$$", $template or remove_tree("$template.$$"); # Another program was first.
		return;
	};
	return $function->();
}

1;
