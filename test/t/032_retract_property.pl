# Random maintained queries under random changes, rollbacks, restarts and crashes,
# compared with the batch SELECT.
#
#   PROPERTY_SEED    the first seed (default 0)
#   PROPERTY_CASES   how many queries to run; a seed has three
#   PROPERTY_FAMILY  a pattern: build queries only of the parts that match
#
# A failure leaves its script among the logs.  To replay it:
#   test/server psql -f SCRIPT
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Property::Changes qw(scripts_for);
use StreamingNode;
use Test::More;

my $first = $ENV{PROPERTY_SEED} // 0;
my $cases = int((($ENV{PROPERTY_CASES} // 90) + 2) / 3);

my $node = StreamingNode->launch('retract_property');
my @sizes;

for my $seed ($first .. $first + $cases - 1)
{
	my @scripts = scripts_for($seed, $ENV{PROPERTY_FAMILY} // '.');
	my ($status, $output, $error);

	for my $i (0 .. $#scripts)
	{
		if ($i > 0)
		{
			$node->stop('immediate');
			$node->start;
		}
		($status, $output, $error) = $node->psql('postgres', $scripts[$i]);
		push @sizes, $output =~ /^rows (\d+)$/mg;
		last if $status != 0;
	}
	next if is($status, 0, "seed $seed");
	append_to_file("$PostgreSQL::Test::Utils::log_path/retract_property_$seed.sql", join '', @scripts);
	diag(join "\n", $error, $scripts[0] =~ /^CREATE VIEW .*/mg);
}

# An empty sink equals an empty result, so make sure that the cases have substance.
cmp_ok(scalar(grep { $_ > 0 } @sizes), '>', 0.6 * @sizes, 'most comparisons have rows') if $cases >= 10;

$node->finish;
done_testing();
