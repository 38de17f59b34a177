# Each SELECT in the tables of docs/spark_and_flink.md gives its batch result in the
# output modes listed beside it, and is refused in the others.
use strict;
use warnings;

use FindBin;
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $page = slurp_file("$FindBin::RealBin/../../docs/spark_and_flink.md");
my @modes = qw(append update complete);
my ($tables) = $page =~ /^```sql\n(.*?)^```/ms;
my @rows = map { [ split /`? \| `?/ ] } $page =~ /^\| (.* \| `(?:SELECT|WITH) .*)$/mg;

my $node = StreamingNode->launch('accepted');
$node->sql($tables);

# Times and prices are unique, so no ranking has ties. Item 0 is never asked for.
$node->sql(<<~'END');
	INSERT INTO bids SELECT timestamptz '2024-05-01' + i * interval '17 s', i % 4, i * 37 % 101 FROM generate_series(1, 40) i;
	INSERT INTO asks SELECT ts + interval '9 s', item, price + 1 FROM bids WHERE item > 0 AND price % 3 > 0;
	INSERT INTO items VALUES (1, 'lamp'), (2, 'rug'), (9, 'vase');

	CREATE FUNCTION outcome(query text, mode text, streams text[]) RETURNS text LANGUAGE plpgsql AS $$
	DECLARE
		reason text;
	BEGIN
		PERFORM streaming.create_query(mode, query,
			ARRAY(SELECT streaming.source(s, 'ts', '5 seconds', max_rows_per_batch => 25) FROM unnest(streams) s), mode);
		RETURN 'accepted';
	EXCEPTION WHEN feature_not_supported THEN
		GET STACKED DIAGNOSTICS reason = PG_EXCEPTION_DETAIL;
		RETURN 'refused: ' || reason;
	END $$;
	END

sub check_result
{
	my ($name, $label) = @_;

	$node->sql("SELECT streaming.advance_watermark('$name', 'infinity')");
	$node->call('process_all_available', $name);
	is($node->sql("SELECT count(*), EXISTS (TABLE $name) FROM streaming.verify_query('$name')"), '0|t', "$label: the batch result");
	return $node->sql("SELECT streaming.drop_query('$name', drop_sink => true)");
}

ok(scalar @rows, 'the page has queries');
for my $row (@rows)
{
	my ($what, $select, $listed) = @$row;
	my $streams = join ',', grep { $select =~ /\b$_\b/ } qw(bids asks);
	my %outcomes = map { $_ => $node->sql("SELECT outcome(\$q\$$select\$q\$, '$_', '{$streams}')") } @modes;
	my @accepted = grep { $outcomes{$_} eq 'accepted' } @modes;

	is(join(', ', @accepted) || 'none', $listed, "$what: modes") or diag explain \%outcomes;
	check_result($_, "$what, in $_ mode") for @accepted;
}

$node->finish;
done_testing();
