# What a worker is doing shows while it does it, in streaming.queries and in pg_stat_activity.
use strict;
use warnings;

use StreamingNode;
use Test::More;

# With parallel workers, how far a held copy has got would be a matter of chance.
my $node = StreamingNode->launch('main', conf => 'max_parallel_maintenance_workers = 0');
my $flags = 'status_message, is_data_available, is_trigger_active';
my $history = 'history_phase, history_rows_done, history_rows_total';

sub activity
{
	my ($name, $columns) = @_;

	return $node->sql("SELECT $columns FROM pg_stat_activity WHERE pid = (SELECT pid FROM streaming.queries WHERE name = '$name')");
}

# Runs statements in a transaction that stays open.  Returns the session and its process id.
sub hold
{
	my ($statements) = @_;
	my $session = $node->session;
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$session->query_safe("BEGIN; $statements");
	return ($session, $pid);
}

sub is_asleep
{
	my ($name, $message, $event) = @_;

	$event = 'Extension' if $node->sql('SHOW server_version_num') < 170_000;
	return $node->wait_until(<<~"END");
		(status_message, is_data_available, is_trigger_active, a.state, a.query, wait_event)
			= ('$message', false, false, 'idle', '$message', '$event') AND waiting_for IS NULL AND blocked_by IS NULL
		FROM streaming.queries JOIN pg_stat_activity a USING (pid) WHERE name = '$name'
		END
}

# A batch stops at a row for as long as a session holds the advisory lock of that number.
$node->sql(<<~'END');
	CREATE FUNCTION gate(n int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
	BEGIN
		IF n % 5000 = 0 THEN PERFORM pg_advisory_xact_lock_shared(n); END IF;
		RETURN n;
	END $$;
	END

subtest 'messages and locks' => sub {
	my $odd = qq{Zwei "<&\n\xc3\xbc};
	my $quoted = '"' . ($odd =~ s/"/""/gr) . '"';

	$node->sql("CREATE TABLE one (n int); CREATE TABLE $quoted (n int)");
	$node->create_query('total', "SELECT sum(n) FROM (TABLE one UNION ALL TABLE $quoted) u",
		sources => "ARRAY[streaming.source('one'), streaming.source('$quoted')]");
	$node->call('process_all_available', 'total');
	is_asleep('total', 'Waiting for data to arrive', 'StreamingData');

	for my $source ([ 'one', 'one' ], [ $odd, $quoted ])
	{
		my ($name, $identifier) = @{$source};
		my ($session, $pid) = hold("LOCK TABLE $identifier");

		$node->wait_until_held('total');
		is( $node->status('total', "$flags, waiting_for, blocked_by"),
			"Getting offsets from $name|f|t|AccessShareLock on $identifier|{$pid}",
			'a locked source is named, and who holds it');
		is(activity('total', 'state, query'), "active|Getting offsets from $name", 'also in pg_stat_activity');
		$session->quit;
		is_asleep('total', 'Waiting for data to arrive', 'StreamingData');
	}

	my ($session, $pid) = hold('SELECT count(*) FROM (SELECT FROM total FOR UPDATE) t');
	$node->sql('INSERT INTO one VALUES (1)');
	$node->wait_until_held('total');
	is( $node->status('total', "$flags, waiting_for, blocked_by"),
		"Processing new data|t|t|the end of another transaction|{$pid}",
		'a locked row of the sink');
	is(activity('total', 'application_name, state, query'), 'total|active|batch 1: Processing new data', 'the batch has its number');

	$node->sql('CREATE ROLE watcher IN ROLE pg_monitor; GRANT USAGE ON SCHEMA streaming TO watcher');
	is($node->sql('SET ROLE watcher; SELECT blocked_by FROM streaming.queries'), "{$pid}", 'pg_monitor sees who blocks');

	$node->sql("SELECT pg_terminate_backend(pid) FROM streaming.queries");
	$node->wait_for_status('total', "state = 'retrying' AND blocked_by IS NOT NULL");
	is($node->status('total', $flags), 'Processing new data|t|t', 'a batch that runs again has data too');
	$session->quit;

	$node->sql("SELECT streaming.alter_query('total', trigger => '300 days')");
	is_asleep('total', 'Waiting for next trigger', 'StreamingTrigger');
	$node->call('stop_query', 'total');
	is($node->status('total', "$flags, waiting_for, $history"), 'Stopped|f|f||||', 'a stopped query');
};

subtest 'steps that wait for no lock' => sub {
	plan skip_all => 'the build has no fault points' unless $node->fault_points;

	$node->sql('CREATE TABLE ticks (ts timestamptz); INSERT INTO ticks VALUES (now())');
	$node->create_query('windows', q{SELECT window_end, count(*) FROM ticks, streaming.tumble(ts, '1 minute') GROUP BY 1},
		sources => "ARRAY[streaming.source('ticks', 'ts', '0')]",
		start => 'false');

	my $previous;
	for my $step (
		[ 'recovery_logs', 'Initializing sources', 'f|f', '' ],
		[ 'before_offset_commit', 'Writing offsets to log', 't|t', 'batch 0: ' ],
		[ 'after_read', 'Processing new data', 't|t', 'batch 0: ' ],
		[ 'before_offset_commit', 'Writing offsets to log', 'f|t', 'batch 1: ' ],
		[ 'after_read', 'No new data but cleaning up state', 'f|t', 'batch 1: ' ])
	{
		my ($point, $message, $expected, $batch) = @{$step};
		my $offset = -s $node->logfile;

		$node->arm($point, 'pause');
		$previous ? $node->disarm($previous) : $node->call('start_query', 'windows');
		$node->wait_for_log(qr/reached fault point $point/, $offset);
		is($node->status('windows', $flags), "$message|$expected", $message);
		is(activity('windows', 'state, query'), "active|$batch$message", 'also in pg_stat_activity');
		$previous = $point;
	}
	$node->disarm($previous);
	$node->call('drop_query', 'windows');
};

subtest 'copying a history' => sub {
	# The planner takes these rows for narrow ones.  The copy stops at the one value that is stored out of line.
	$node->sql(<<~'END');
		CREATE TABLE wide (n int, note text) WITH (autovacuum_enabled = off);
		ALTER TABLE wide ALTER note SET STORAGE EXTERNAL;
		INSERT INTO wide SELECT n, repeat('x', CASE n WHEN 10000 THEN 3000 ELSE 400 END) FROM generate_series(1, 25000) n;
		END
	$node->create_query('notes', 'SELECT sum(length(note)) FROM wide', start => 'false');
	is( $node->status('notes', 'history_phase, history_rows_done, history_rows_total = lag_rows, lag_rows > 50000, history_time_left'),
		'copying|0|t|t|', 'before the copy, the total is the planner\'s');

	my $index = $node->sql("SELECT indexrelid::regclass FROM pg_index JOIN pg_class c ON indrelid = reltoastrelid WHERE relname = 'wide'");
	my ($session) = hold("REINDEX INDEX $index");
	$node->call('start_query', 'notes');
	$node->wait_until_held('notes');
	is( $node->status(
			'notes', 'history_phase, history_rows_done BETWEEN 8976 AND 10000, history_rows_total BETWEEN 24500 AND 25500,
					  lag_rows = history_rows_total, history_time_left > \'0\', is_data_available'),
		'copying|t|t|t|t|t',
		'during it, the pages so far correct that');

	my $message = qr/^Initializing sources \(copying history: \d+ of about 2\d{4} rows, about \d+ \w+ left\)$/;
	like($node->status('notes', 'status_message'), $message, 'the message has the figures');
	like(activity('notes', 'query'), $message, 'also in pg_stat_activity');
	$session->quit;
	$node->catches_up('notes', 'SELECT sum(length(note)) FROM wide', 'all rows arrive');
	is($node->status('notes', "$history, history_time_left, lag_rows"), '||||0', 'and then there are no figures');
};

$node->sql('CREATE TABLE numbers AS SELECT generate_series(1, 20000) n; CREATE TABLE more AS SELECT generate_series(20001, 32000) n');

subtest 'a history in one batch' => sub {
	my $select = 'SELECT sum(gate(n)) FROM (TABLE numbers UNION ALL TABLE more) u';
	my ($session) = hold('SELECT pg_advisory_xact_lock(25000)');

	$node->create_query('whole', $select, sources => "ARRAY[streaming.source('numbers'), streaming.source('more')]");
	$node->wait_until_held('whole');
	is( $node->status('whole', "$history, history_time_left > '0', lag_rows, lag > '0', waiting_for"),
		'processing|24096|32000|t|32000|t|ShareLock (advisory)',
		'rows count before their batch commits, over all sources');
	like(
		$node->status('whole', 'status_message'),
		qr/^Processing new data \(history: 24096 of 32000 rows, about \d+ \w+ left\)$/,
		'the message has the figures');
	like(activity('whole', 'query'), qr/^batch 0: Processing new data \(history: \d+ of 32000 rows, about/, 'also in pg_stat_activity');

	$node->call('stop_query', 'whole');
	is($node->status('whole', "$history, history_time_left"), 'processing|0|32000|', 'a batch that is given up takes its rows along');
	$session->quit;
	$node->call('start_query', 'whole');
	$node->catches_up('whole', $select, 'all rows arrive');
};

subtest 'a history in many batches' => sub {
	my $select = 'SELECT sum(gate(n)) FROM numbers';
	my ($session) = hold('SELECT pg_advisory_xact_lock(15000)');

	$node->create_query('parts', $select, sources => "ARRAY[streaming.source('numbers', max_rows_per_batch => 6000)]");
	$node->sql('INSERT INTO numbers VALUES (1)');
	$node->wait_until_held('parts');
	is($node->status('parts', "$history, lag_rows"), 'processing|14336|20000|8001', 'new rows are lag, but no history');

	$node->call('stop_query', 'parts');
	$session->quit;
	$node->restart;
	is($node->status('parts', "$history, history_time_left"), 'processing|12000|20000|', 'a restart keeps what has committed');

	($session) = hold('SELECT pg_advisory_xact_lock(15000), pg_advisory_xact_lock(5000)');
	$node->call('start_query', 'parts');
	$node->wait_until_held('parts');
	is($node->status('parts', "$history, history_time_left > '0'"), 'processing|14336|20000|t', 'and the next run goes on from there');

	$node->sql("SELECT streaming.alter_query('parts', reset => true)");
	$node->wait_until_held('parts');
	is($node->status('parts', $history), 'processing|4096|20001', 'a reset starts over');
	$session->quit;
	$node->catches_up('parts', $select, 'all rows arrive');
	is($node->status('parts', "$history, history_time_left"), '|||', 'and then there are no figures');
};

$node->finish;
done_testing();
