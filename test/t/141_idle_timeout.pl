# idle_timeout: the clock closes the windows of a quiet source, and makes no row late.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "max_prepared_transactions = 2\nautovacuum = off");
my $drop_all = 'SELECT streaming.drop_query(name) FROM streaming.queries;';

sub source
{
	my ($table, $timeout, $more) = @_;

	return "streaming.source('$table', 'ts', '0', idle_timeout => " . ($timeout // q('10 ms')) . ($more ? ", $more" : '') . ')';
}

sub counts_of
{
	my ($from) = @_;

	return "SELECT window_start, count(*) FROM $from, streaming.tumble(ts, '100 ms') GROUP BY window_start";
}

sub create_counts
{
	my ($name, %arguments) = @_;

	$node->sql("CREATE TABLE IF NOT EXISTS ${name}_in (ts timestamptz)");
	return $node->create_query($name, counts_of("${name}_in"),
		sources => 'ARRAY[' . source("${name}_in") . ']', output_mode => "'append'", %arguments);
}

sub emits
{
	my ($name, $rows, $label, $from) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->wait_until("(SELECT coalesce(sum(count), 0) FROM $name) + total_late_rows = $rows FROM streaming.queries WHERE name = '$name'");
	return $node->same_rows("TABLE $name", counts_of($from // "${name}_in"), $label);
}

subtest 'the last window closes by itself' => sub {
	create_counts('plain');
	create_counts('timed', trigger => "'100 ms'");
	$node->sql('INSERT INTO plain_in VALUES (now()); INSERT INTO timed_in VALUES (now())');
	emits('plain', 1, 'on commit');
	emits('timed', 1, 'on an interval');

	my $last_batch = $node->status('plain', 'last_batch_id');
	$node->call('process_all_available', 'plain', 'plain');
	is($node->status('plain', 'last_batch_id'), $last_batch, 'with nothing to evict there is no batch');
	is($node->sql("SELECT max(watermark) > (SELECT ts FROM plain_in) FROM streaming.source_progress WHERE name = 'plain'"),
		't', 'progress shows the clock');

	$node->sql(<<~"END");
		SET timezone = 'America/New_York';
		CREATE TABLE wall_in (ts timestamp);
		SELECT streaming.create_query('wall', \$\$@{[ counts_of('wall_in') ]}\$\$, ARRAY[@{[ source('wall_in', undef, q(max_future => '1 min')) ]}], 'append');
		INSERT INTO wall_in VALUES (localtimestamp), (localtimestamp + '2 hours');
		END
	$node->wait_until('count(*) = 1 FROM wall');
	$node->call('process_all_available', 'wall');
	is($node->sql('SELECT count(*) FROM wall'), 1, 'local time does not run ahead');
	$node->sql($drop_all);
};

subtest 'a source that never had a row' => sub {
	my $both = '(TABLE busy UNION ALL TABLE silent) u';

	$node->sql("CREATE TABLE busy AS SELECT timestamptz '2020-01-01' + n * interval '1 s' AS ts FROM generate_series(1, 3) n; CREATE TABLE silent (LIKE busy)");
	$node->create_query('pair', counts_of($both), output_mode => "'append'",
		sources => 'ARRAY[' . source('busy', 'NULL') . ', ' . source('silent', "'1 hour'") . ']');
	$node->call('process_all_available', 'pair');
	is($node->sql('SELECT count(*) FROM pair'), 0, 'holds a union until its timeout');
	$node->sql("SELECT streaming.alter_query('pair', sources => ARRAY[" . source('busy', 'NULL') . ', ' . source('silent', "'0'") . '])');
	$node->call('process_all_available', 'pair');
	is($node->sql('SELECT count(*) FROM pair'), 2, 'and then leaves it to the other source');

	$node->create_query('unmatched', "SELECT b.ts FROM busy b LEFT JOIN silent s ON s.ts BETWEEN b.ts AND b.ts + '1 s'",
		sources => 'ARRAY[' . source('busy') . ', ' . source('silent') . ']');
	$node->wait_until('count(*) = 3 FROM unmatched');
	$node->same_rows('TABLE unmatched', 'TABLE busy', 'an outer join emits its unmatched rows');

	for my $policy (qw(min max))
	{
		$node->create_query("by_$policy", counts_of($both), output_mode => "'append'", start => 'false',
			options => qq('{"watermark_policy": "$policy"}'),
			sources => 'ARRAY[' . source('busy', undef, 'max_rows_per_batch => 1') . ', ' . source('silent', "'0'") . ']');
	}
	$node->sql("INSERT INTO busy SELECT ts + '1 day' FROM busy ORDER BY 1");
	$node->call('start_query', 'by_min', 'by_max');
	emits("by_$_", 6, "history and backlog are not late with policy $_", $both) for qw(min max);
	$node->sql($drop_all);
};

subtest 'an open transaction holds the clock' => sub {
	my $writer = $node->session;
	my $pid = $writer->query_safe('SELECT pg_backend_pid()');

	create_counts('held');

	# A later row would itself move the watermark past the writer.
	my $began = $writer->query_safe('BEGIN; SELECT now()');
	$node->sql("INSERT INTO held_in VALUES ('$began')");
	$node->wait_for_status('held', "status_message LIKE '%process $pid holds the watermark'");
	$writer->query_safe("INSERT INTO held_in VALUES (now()); PREPARE TRANSACTION 'slow'");
	$writer->quit;
	$node->restart;
	$node->wait_for_status('held', "status_message LIKE '%a prepared transaction holds the watermark'");
	$node->sql("COMMIT PREPARED 'slow'");
	emits('held', 2, 'before it writes, and once it is prepared');

	my $waiter = $node->session;
	my $elsewhere = $node->background_psql('template1');
	my $dump = $node->session;
	my $report = $node->session;

	$waiter->query_until(qr/waiting/, "\\echo waiting\nSELECT streaming.await_termination('held');\n");
	$elsewhere->query_safe('BEGIN');
	$dump->query_safe('BEGIN; SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY; SELECT pg_advisory_lock(1)');
	$report->query_safe(<<~'END');
		\set ON_ERROR_STOP off
		SET default_transaction_read_only = on;
		SELECT set_config(name, 'on', false) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
		END
	$report->query_until(qr/waiting/, "\\echo waiting\nSELECT pg_sleep(1000) ;\n");
	$node->wait_until("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
	$node->sql('INSERT INTO held_in VALUES (now())');
	emits('held', 3, 'but not one that only waits, is read-only, or is in another database');
	$node->sql("SELECT pg_cancel_backend(coalesce(leader_pid, pid)) FROM pg_stat_activity WHERE wait_event = 'PgSleep'");

	# Each of these gets a row in with the time of its start.
	my $insert = 'INSERT INTO held_in VALUES (now())';
	my @cases = (
		[ 'before its first query', 'BEGIN READ ONLY;', "SET TRANSACTION READ WRITE; $insert; COMMIT" ],
		[ 'after it wrote', "BEGIN; $insert; SET TRANSACTION READ ONLY; SELECT;", 'COMMIT' ],
		[ 'in a savepoint', 'BEGIN; SAVEPOINT s; SET TRANSACTION READ ONLY; SELECT;', "ROLLBACK TO s; $insert; COMMIT" ],
		[ 'in a string that goes on', "BEGIN READ ONLY \\; SELECT pg_advisory_lock(1) \\; COMMIT \\; $insert;", 'SELECT' ]);
	my $rows = 3;

	$writer = $node->session;
	$pid = $writer->query_safe('SELECT pg_backend_pid()');
	for my $case (@cases)
	{
		my ($label, $begin, $end) = @$case;

		$writer->query_until(qr/begun/, "\\echo begun\n$begin\n");
		$node->wait_until("(state = 'idle in transaction' OR wait_event = 'advisory') FROM pg_stat_activity WHERE pid = $pid");
		$node->sql("INSERT INTO held_in SELECT xact_start FROM pg_stat_activity WHERE pid = $pid");
		$node->wait_for_status('held', "status_message LIKE '%process $pid holds the watermark'");
		$dump->quit if $begin =~ /advisory/;
		$writer->query_safe($end);
		emits('held', $rows += 2, "a read-only one holds it $label");
	}
	$node->call('stop_query', 'held');
	$_->quit for $waiter, $elsewhere, $report, $writer;
	$node->sql($drop_all);
};

subtest 'calendar windows and chained operators' => sub {
	my $daily = "SELECT window_start, zone, count(*) FROM local_in, streaming.tumble(ts, '1 day', timezone => zone) GROUP BY 1, 2";
	my $chain = <<~'END';
		SELECT w.window_start, sum(n) AS count
		FROM (SELECT window_start, count(*) FROM (SELECT DISTINCT ts FROM chain_in) d, streaming.tumble(ts, '100 ms') GROUP BY 1) c (t, n),
		     streaming.tumble(t, '300 ms') w GROUP BY 1
		END

	$node->sql(<<~'END');
		CREATE TABLE local_in (ts timestamptz, zone text);
		INSERT INTO local_in SELECT now() + n * interval '72 hours', zone FROM generate_series(-1, 1) n, unnest('{Asia/Kathmandu, America/Havana}'::text[]) zone WHERE n <> 0;
		CREATE TABLE chain_in AS SELECT now() + n * interval '70 ms' AS ts FROM generate_series(1, 9) n;
		CREATE TABLE ending_in AS SELECT now() AS ts;
		END
	$node->create_query('local', $daily, sources => 'ARRAY[' . source('local_in') . ']', output_mode => "'append'");
	$node->create_query('chain', $chain, sources => 'ARRAY[' . source('chain_in') . ']', output_mode => "'append'");

	# A local month that ends a second from now.
	my $offset = $node->sql("SELECT (now() AT TIME ZONE 'Asia/Kathmandu') - date_trunc('month', now() AT TIME ZONE 'Asia/Kathmandu') + '1 s'");
	my $ending = "SELECT window_end, count(*) FROM ending_in, streaming.tumble(ts, '1 month', '$offset', 'Asia/Kathmandu') GROUP BY 1";

	$node->create_query('ending', $ending, sources => 'ARRAY[' . source('ending_in') . ']', output_mode => "'append'");
	$node->wait_until('count(*) = 2 FROM local');
	$node->catches_up('local', "SELECT * FROM ($daily) d WHERE window_start < now()", 'past local days close, and no others');
	$node->wait_until('sum(count) = 9 FROM chain');
	$node->same_rows('TABLE chain', $chain, 'each operator of a chain gets its turn');
	$node->wait_until('count(*) = 1 FROM ending');
	is($node->status('ending', 'watermark >= (SELECT window_end FROM ending)'), 't', 'a local month closes at its end');
	$node->sql("SELECT streaming.drop_query(name) FROM streaming.queries WHERE name <> 'local'");
};

subtest 'no WAL while nothing would be emitted' => sub {
	my $looks = "SELECT state_change FROM pg_stat_activity WHERE pid = (SELECT pid FROM streaming.queries WHERE name = 'local')";

	$node->sql("SELECT streaming.alter_query('local', trigger => '10 ms')");
	$node->call('process_all_available', 'local');

	my $from = $node->sql('CREATE TABLE flushes (); SELECT pg_current_wal_insert_lsn()');

	$node->wait_until("($looks) > '" . $node->sql('SELECT now()') . "'::timestamptz + '300 ms'");

	my $xid = $node->sql('BEGIN; DROP TABLE flushes; SELECT xid(pg_current_xact_id()); COMMIT');
	my ($records) = run_command([ 'pg_waldump', '--path', $node->data_dir . '/pg_wal', "--start=$from" ]);

	# The server notes what is running, and prunes the pages that anyone reads.
	like($records, qr/tx: +$xid,/, 'the WAL is read to its end');
	is(join("\n", grep { !/tx: +$xid,|RUNNING_XACTS|PRUNE|FPI_FOR_HINT/ } split /\n/, $records), '', 'with windows open, looks at the clock write none');
	$node->sql($drop_all);
};

subtest 'a batch of the clock comes again as it was' => sub {
	plan skip_all => 'needs a build with FAULT_POINTS=1' unless $node->fault_points;

	my $last_entry = 'SELECT batch_id, watermark FROM streaming.offset_log ORDER BY batch_id DESC LIMIT 1';
	my $holder = $node->session;

	create_counts('retried');
	$node->sql("INSERT INTO retried_in VALUES ('@{[ $holder->query_safe('BEGIN; SELECT now()') ]}')");
	$node->wait_for_status('retried', "status_message LIKE '%holds the watermark'");
	$node->arm('before_commit', 'pause');
	$holder->quit;
	$node->wait_until("max(watermark) > (SELECT ts FROM retried_in) FROM streaming.offset_log");

	my $entry = $node->sql($last_entry);

	$node->sql('CHECKPOINT');
	$node->stop('immediate');
	$node->disarm('before_commit');
	$node->start;
	emits('retried', 1, 'after a crash, the window is written once');
	is($node->status('retried', 'last_batch_id, watermark'), $entry, 'by the same batch, with the same watermark');
	$node->sql($drop_all);
};

subtest 'dump and restore' => sub {
	my $file = $node->basedir . '/dump.sql';

	$node->new_database('origin');
	$node->sql('CREATE EXTENSION streaming');
	create_counts('dumped');

	# One row in the state, and one in the backlog.
	my $holder = $node->session;
	my $insert = "INSERT INTO dumped_in VALUES ('@{[ $holder->query_safe('BEGIN; SELECT now()') ]}');";

	$node->sql("$insert SELECT streaming.process_all_available('dumped'); SELECT streaming.stop_query('dumped'); $insert");
	$holder->quit;
	$node->command_ok([ 'pg_dump', '--no-sync', "--file=$file", $node->connstr('origin') ], 'pg_dump');
	$node->new_database('restored');
	$node->sql("\\i $file");
	$node->call('start_query', 'dumped');
	emits('dumped', 2, 'the clock closes a restored window, after its backlog');
	$node->sql($drop_all);
	$node->database('postgres');
};

subtest 'a trigger that ends counts the time between its runs' => sub {
	for my $trigger (qw(once available_now))
	{
		$node->sql("CREATE TABLE ${trigger}_in AS SELECT now() - interval '1 hour' AS ts");
		create_counts($trigger, trigger => "'$trigger'");
		$node->call('await_termination', $trigger);
		$node->wait_until("max(batch_timestamp) < now() - interval '10 ms' FROM streaming.offset_log");
		$node->call($_, $trigger) for qw(start_query await_termination);
		$node->same_rows("TABLE $trigger", counts_of("${trigger}_in"), $trigger);
	}
	$node->sql($drop_all);
};

subtest 'a query that has given up its process gets one in time' => sub {
	$node->append_conf('postgresql.conf', 'streaming.max_workers = 1');
	$node->restart;
	create_counts($_) for qw(other resting);
	$node->sql("INSERT INTO resting_in VALUES (now() + '1500 ms')");
	$node->call('process_all_available', 'resting', 'other');
	emits('resting', 1, 'with no commit or call');
};

like($node->error_of('SELECT ' . source('busy', "'-1 s'")), qr/22023: idle_timeout must not be negative/, 'a negative timeout');

$node->finish;
done_testing();
