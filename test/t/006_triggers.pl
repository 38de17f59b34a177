# When batches run: the four triggers, and a query with nothing to do.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "autovacuum = off\nmax_prepared_transactions = 1");
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $limited = "ARRAY[streaming.source('numbers', max_rows_per_batch => 4)]";

sub batch_sizes
{
	my ($name) = @_;

	return $node->sql("SELECT array_agg(num_input_rows ORDER BY batch_id) FROM streaming.progress WHERE name = '$name'");
}

# This query is left idle during the other tests, since its report takes ten seconds to come.
$node->sql('CREATE TABLE ticks (ts timestamptz)');
$node->create_query('idle', "SELECT window_start, count(*) FROM ticks, streaming.tumble(ts, '1 minute') GROUP BY 1",
	sources => "ARRAY[streaming.source('ticks', event_time => 'ts', delay => '0')]");
$node->sql("INSERT INTO ticks VALUES ('2020-01-01 00:05:30')");
$node->call('process_all_available', 'idle');
$node->sql("INSERT INTO ticks VALUES ('2020-01-01 00:05:10'), ('2020-01-01 00:01')");
$node->call('process_all_available', 'idle');

my $report = q{
	SELECT p->'numInputRows', o->'numRowsTotal', o->'numRowsUpdated', o->'numRowsDroppedByWatermark'
	FROM streaming.last_progress('idle') p, jsonb_array_elements(p->'stateOperators') o};
my $last_batch = $node->status('idle', 'last_batch_id');
is( $node->sql(
		"SELECT num_rows_total, num_rows_updated, num_rows_dropped_by_watermark
		 FROM streaming.state_operator_progress WHERE batch_id = $last_batch"),
	'1|1|1',
	'the last batch before the pause updates and drops a row');

$node->sql('CREATE TABLE numbers AS SELECT generate_series(1, 10) AS n');

subtest 'on_commit' => sub {
	$node->create_query('eager', $totals);
	$node->wait_for_status('eager', 'total_input_rows = 10');
	$node->sql('INSERT INTO numbers VALUES (11)');
	$node->wait_for_status('eager', 'total_input_rows = 11');
	$node->same_rows('TABLE eager', $totals, 'a commit starts a batch');

	$node->sql("BEGIN; INSERT INTO numbers VALUES (12); PREPARE TRANSACTION 'later'");
	$node->call('process_all_available', 'eager');
	$node->sql("COMMIT PREPARED 'later'");
	$node->wait_for_status('eager', 'total_input_rows = 12');
	$node->same_rows('TABLE eager', $totals, 'so does COMMIT PREPARED');
	$node->call('drop_query', 'eager');
};

subtest 'an interval' => sub {
	$node->create_query('paced', $totals, trigger => "'250 milliseconds'", sources => $limited);
	$node->wait_for_status('paced', 'total_input_rows = 12');
	$node->same_rows('TABLE paced', $totals, 'batches run by themselves');
	is( $node->sql(
			q{SELECT count(*), count(DISTINCT date_bin('250 milliseconds', started_at, 'epoch'))
			  FROM streaming.progress WHERE name = 'paced'}),
		'3|3',
		'no two in one interval');
	$node->call('drop_query', 'paced');

	$node->create_query('rare', $totals, trigger => "'365 days'");
	$node->wait_for_status('rare', 'total_input_rows = 12');
	$node->sql("INSERT INTO numbers VALUES ($_)") for 13, 14;
	$node->catches_up('rare', $totals, 'process_all_available does not wait for the trigger');
	is(batch_sizes('rare'), '{12,2}', 'commits do not start batches');
	$node->call('drop_query', 'rare');
};

subtest 'available_now' => sub {
	$node->create_query('drain', $totals, trigger => "'available_now'", sources => $limited);
	is($node->call('await_termination', 'drain'), 't', 'the query ends by itself');
	is($node->status('drain', 'state, pid'), 'stopped|', 'it is then stopped');
	is(batch_sizes('drain'), '{4,4,4,2}', 'it honours the row limit');
	$node->same_rows('TABLE drain', $totals, 'it has read everything');

	$node->sql('INSERT INTO numbers SELECT generate_series(15, 20)');
	my $holder = $node->hold_sink('drain');
	$node->call('start_query', 'drain');
	$node->wait_until_held('drain');
	$node->sql('INSERT INTO numbers VALUES (21)');
	$holder->quit;
	$node->call('await_termination', 'drain');
	$node->same_rows('TABLE drain', $totals =~ s/GROUP BY/WHERE n <= 20 GROUP BY/r, 'a run leaves rows that came after its start');

	$node->call($_, 'drain') for qw(start_query await_termination);
	$node->same_rows('TABLE drain', $totals, 'the next run takes them');
};

subtest 'once' => sub {
	$node->create_query('single', $totals, trigger => "'once'", sources => $limited);
	is($node->call('await_termination', 'single'), 't', 'the query ends by itself');
	$node->sql('INSERT INTO numbers SELECT generate_series(22, 30)');
	$node->call($_, 'single') for qw(start_query await_termination) x 2;
	is(batch_sizes('single'), '{21,9}', 'a run is one batch whatever the row limit, or none without rows');
	$node->same_rows('TABLE single', $totals, 'it has read everything');
};

subtest 'an idle query' => sub {
	$node->wait_until("streaming.last_progress('idle')->'numInputRows' = '0'");
	is($node->sql($report), '0|1|0|0', 'its report repeats the totals, with nothing updated or dropped');
	is($node->sql("SELECT max(batch_id) FROM streaming.$_ WHERE name = 'idle'"), $last_batch, "$_ gains no row")
	  for qw(progress offset_log commit_log);

	# Reading can prune pages, so this session makes no new read between the two positions.
	my $look = "SELECT streaming.process_all_available('idle');";
	my ($before, $after) = grep { $_ ne '' } split /\n/, $node->sql(<<~"END");
		VACUUM;
		$look
		SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot());
		@{[ $look x 20 ]}
		SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot());
		END
	is($after, $before, 'looking for rows writes no WAL and takes no transaction id');

	$node->wait_until(
		q{backend_xmin IS NULL AND xact_start IS NULL AND wait_event_type = 'Extension'
		  FROM pg_stat_activity JOIN streaming.queries USING (pid) WHERE name = 'idle'});
};

$node->finish;
done_testing();
