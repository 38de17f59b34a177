# Random queries, rows, batch cuts and restarts, compared with the batch SELECT.
#
#   PROPERTY_SEED    the first seed (default 0); a seed's remainder picks its family
#   PROPERTY_CASES   how many seeds to run
#   PROPERTY_FAMILY  a pattern: run only the families that match
#
# A failure prints its script and leaves it among the logs.  To replay it:
#   test/server psql -f SCRIPT
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use Property::Script qw(family_of script_for);
use StreamingNode;
use Test::More;

my $first = $ENV{PROPERTY_SEED} // 0;
my $usual_cases = 340;
my $cases = $ENV{PROPERTY_CASES} // $usual_cases;
my $families = $ENV{PROPERTY_FAMILY} // '.';

my $node = StreamingNode->launch('property');
my %reached = map { $_ => 0 } qw(cases output late lagging);

for my $seed (grep { family_of($_) =~ /$families/ } $first .. $first + $cases - 1)
{
	my $script = script_for($seed);
	my ($status, $output, $error) = $node->psql('postgres', $script);

	if (!is($status, 0, "seed $seed: " . family_of($seed)))
	{
		append_to_file("$PostgreSQL::Test::Utils::log_path/property_$seed.sql", $script);
		diag("$error\n\n$script");
	}
	if (my ($rows, $late, $lagging) = $output =~ /^coverage\|(\d*)\|(\d*)\|(\d*)$/m)
	{
		$reached{cases}++;
		$reached{output}++ if $rows;
		$reached{late}++ if $late;
		$reached{lagging}++ if $lagging;
	}
}

# An empty sink equals an empty result, so make sure that the cases have substance.
note(join ', ', map { "$_: $reached{$_}" } sort keys %reached);
if ($cases >= $usual_cases && $families eq '.')
{
	cmp_ok($reached{output}, '>', 0.8 * $reached{cases}, 'most cases have output');
	cmp_ok($reached{lagging}, '>', 0.4 * $reached{cases}, 'in many, the late watermark lags');
	cmp_ok($reached{late}, '>', 0.04 * $reached{cases}, 'some drop late rows');
}

$node->finish;
done_testing();
