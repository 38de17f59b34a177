# The dead rows that an old snapshot keeps do not make later batches read more.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => 'autovacuum = off');
my ($db, $holder) = map { $node->connection } 1 .. 2;

# Wide rows fill pages sooner.
my $columns = "count(*), repeat('x', 800) AS pad";
my %select = (
	keyed => "SELECT k, $columns FROM ticks GROUP BY k",
	keyless => "SELECT $columns FROM ticks",
	top => "SELECT k, $columns FROM ticks GROUP BY k ORDER BY k LIMIT 2");
my @names = sort keys %select;
my $second = 0;

# A worker reports its accesses as it exits, and a session once a second unless it is told to.
sub page_accesses
{
	$db->query("SELECT streaming.start_query('$_')") for @names;
	$db->query('SELECT pg_stat_force_next_flush()');
	return split /[|\n]/, $db->query(<<~'END');
		SELECT relname, heap_blks_hit + heap_blks_read FROM pg_statio_user_tables
		WHERE relname IN ('keyed', 'keyless', 'top', 'source_positions', 'watermark_requests')
		END
}

sub run_batches
{
	my ($count) = @_;

	for (1 .. $count)
	{
		$second++;
		$db->query("INSERT INTO ticks SELECT to_timestamp($second), generate_series(1, 10)");
		$db->query("SELECT streaming.advance_watermark('keyless', to_timestamp($second))");
		$db->query("SELECT streaming.process_all_available('$_')") for @names;
	}
	return;
}

sub accesses_in_batches
{
	my ($count) = @_;
	my %before = page_accesses();

	run_batches($count);
	my %after = page_accesses();

	return map { $_ => $after{$_} - $before{$_} } keys %after;
}

$db->query('CREATE TABLE ticks (ts timestamptz, k int)');
for my $name (@names)
{
	$node->create_query($name, $select{$name},
		sources => "ARRAY[streaming.source('ticks', 'ts', '1 minute')]",
		output_mode => $name eq 'top' ? "'complete'" : "'update'",
		trigger => "'300 days'");
}
$holder->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM ticks');

run_batches(100);
my %early = accesses_in_batches(100);
run_batches(300);
my %late = accesses_in_batches(100);

cmp_ok($late{$_}, '<', 1.5 * $early{$_}, "accesses to $_ stay level") for sort keys %early;
$node->catches_up($_, $select{$_}, "$_ is exact") for @names;

# The pages that are passed over do not hide what others do to a sink's rows.
run_batches(3);
for my $change ('DELETE FROM %s', 'INSERT INTO %s SELECT * FROM %1$s', 'UPDATE %s SET count = 0')
{
	for my $name (qw(keyless top))
	{
		$db->query(sprintf "$change; INSERT INTO ticks VALUES (NULL, 1)", $name);
		$node->catches_up($name, $select{$name}, sprintf "a batch undoes $change", $name);
	}
}

$node->finish;
done_testing();
