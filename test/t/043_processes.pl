# What can keep a worker from starting, from recording an error, or from leaving.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', allows_streaming => 'logical', conf => 'max_prepared_transactions = 3');
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $add_row = 'INSERT INTO numbers SELECT max(n) + 1 FROM numbers';

# No call wakes the query here.
sub keeps_up
{
	my ($name, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->wait_for_status($name, "state = 'active' AND total_input_rows = (SELECT count(*) FROM numbers)");
	return $node->same_rows("TABLE $name", $totals, $label);
}

$node->sql('CREATE TABLE numbers AS SELECT 1 AS n');
$node->create_query('totals', $totals);
keeps_up('totals', 'the query runs');

subtest 'a cancel' => sub {
	for my $type (qw(worker launcher))
	{
		my $process = "FROM pg_stat_activity WHERE backend_type = 'streaming $type'";
		my $pid = $node->sql("SELECT pid $process");

		$node->sql("SELECT pg_cancel_backend($pid); $add_row");
		$node->wait_until("pid <> $pid $process");
		keeps_up('totals', "of the $type is survived");
	}
};

subtest 'transactions that are prepared before a restart' => sub {
	$node->create_query('started', $totals, start => 'false');
	$node->create_query('stopped', $totals);
	$node->sql(<<~"END");
		CREATE TABLE others AS SELECT 1 AS n;
		BEGIN; SELECT streaming.start_query('started'); PREPARE TRANSACTION 'start';
		BEGIN; SELECT streaming.stop_query('stopped'); PREPARE TRANSACTION 'stop';
		BEGIN; SELECT streaming.create_query('created', 'TABLE others'); PREPARE TRANSACTION 'create';
		END
	$node->restart;
	$node->sql($add_row);
	keeps_up('totals', 'hold up no other query');
	is($node->sql("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'streaming worker'"), 1, 'and take no process');

	$node->sql("COMMIT PREPARED 'start'; COMMIT PREPARED 'create'; ROLLBACK PREPARED 'stop'");
	keeps_up('started', 'a start takes effect');
	keeps_up('stopped', 'a stop can be undone');
	$node->wait_for_status('created', 'total_input_rows = 1');
	$node->same_rows('TABLE created', 'TABLE others', 'a new query runs');
	$node->call('drop_query', qw(started stopped created));
};

subtest 'a prepared transaction that a subscription commits' => sub {
	my $publisher = $node->connstr('publisher');

	$node->sql('CREATE DATABASE publisher; CREATE TABLE replicated (n int)');
	$node->safe_psql('publisher', <<~'END');
		CREATE TABLE replicated (n int);
		CREATE PUBLICATION numbers FOR TABLE replicated;
		SELECT pg_create_logical_replication_slot('numbers', 'pgoutput', false, true);
		END
	$node->sql(qq{CREATE SUBSCRIPTION numbers CONNECTION \$\$$publisher\$\$ PUBLICATION numbers
		WITH (create_slot = false, copy_data = false, two_phase = true)});
	$node->create_query('copied', 'TABLE replicated');
	$node->wait_until("subtwophasestate = 'e' FROM pg_subscription");
	$node->safe_psql('publisher', "BEGIN; INSERT INTO replicated VALUES (1); PREPARE TRANSACTION 'sent'");
	$node->wait_until('count(*) = 2 FROM pg_prepared_xacts');

	$node->sql('ALTER SYSTEM SET streaming.max_workers = 1; SELECT pg_reload_conf()');
	$node->wait_until("pid IS NULL AND status_message LIKE 'Waiting for data%'
		FROM streaming.process_all_available('totals'), streaming.queries WHERE name = 'copied'");
	$node->safe_psql('publisher', "COMMIT PREPARED 'sent'");
	$node->wait_for_status('copied', 'total_input_rows = 1');
	$node->same_rows('TABLE copied', 'TABLE replicated', 'wakes a query that rests');
	$node->sql("DROP SUBSCRIPTION numbers; SELECT streaming.drop_query('copied')");
	$node->sql('ALTER SYSTEM RESET streaming.max_workers; SELECT pg_reload_conf()');
};

subtest 'settings that are meant for sessions' => sub {
	$node->sql('CREATE ROLE powerless; CREATE TABLE divisors (n int)');
	my $session = $node->session;

	$session->query_safe("ALTER DATABASE postgres SET $_")
	  for 'default_transaction_read_only = on', "default_transaction_isolation = serializable", 'exit_on_error = on', 'role = powerless';
	$session->query_safe("SELECT streaming.start_query('totals'); $add_row; SELECT streaming.process_all_available('totals')");
	$session->query_safe("SELECT streaming.create_query('faulty', 'SELECT 1 / n FROM divisors'); INSERT INTO divisors VALUES (0)");
	like($session->query_until(qr/outcome \w{5}/, "\\set ON_ERROR_STOP off\nSELECT streaming.await_termination('faulty');\n\\echo outcome :SQLSTATE\n"),
		qr/22012/, 'do not keep an error from being recorded');
	$session->query('ALTER DATABASE postgres RESET ALL');
	$session->quit;
	keeps_up('totals', 'or a query from running');
	$node->call('drop_query', 'faulty');
};

subtest 'an error that cannot be recorded' => sub {
	$node->sql('ALTER TABLE streaming.query_runs DROP CONSTRAINT query_runs_pkey');
	$node->sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'streaming worker'");
	$node->wait_for_status('totals', "state = 'retrying' AND error_sqlstate = '55000'");
	like($node->status('totals', 'error_message'), qr/query_runs/, 'is shown all the same');
	$node->sql("ALTER TABLE streaming.query_runs ADD PRIMARY KEY (query); $add_row");
	keeps_up('totals', 'and retried');
};

subtest 'a limit on the size of files' => sub {
	my $offset = -s $node->logfile;

	plan skip_all => 'prlimit is missing' unless run_log([ 'prlimit', '--version' ]);
	$node->sql('CREATE TABLE bulk (n int)');
	$node->create_query('wide', "SELECT n, repeat('x', 1000) FROM bulk");
	$node->call('process_all_available', 'wide');

	# Above the size of a WAL file, where a failed write would stop the server.
	system_or_bail('prlimit', '--pid', $node->status('wide', 'pid'), '--fsize=17408000:');
	$node->sql('INSERT INTO bulk SELECT generate_series(1, 18000)');
	$node->wait_for_status('wide', 'total_input_rows = 18000');
	like(slurp_file($node->logfile, $offset), qr/could not extend file.*"wide".* will be retried/s, 'is retried like a full disk');
	$node->call('drop_query', 'wide');
};

subtest 'a cleanup that fails each time' => sub {
	my $offset = -s $node->logfile;

	plan skip_all => 'the build has no fault points' unless $node->fault_points;
	$node->arm('cleanup_logs', '53100', repeat => 1);
	$node->sql($add_row);
	$node->wait_for_log(qr/(?:will be retried.*?){5}/s, $offset);
	$node->disarm('cleanup_logs');

	# Only a lower bound, which a slow machine cannot break: the fourth pause is 600 ms or more.
	my @times = slurp_file($node->logfile, $offset) =~ /^(\S+ \S+) .*will be retried/mg;
	is($node->sql("SELECT timestamp '$times[4]' - '$times[3]' >= '600 ms'"), 't', 'backs off, although each look succeeds');
	keeps_up('totals', 'and recovers');
};

subtest 'a damaged definition' => sub {
	$node->create_query('damaged', $totals);
	$node->sql(<<~'END');
		ALTER TABLE streaming.query_definitions ALTER fingerprint DROP NOT NULL;
		UPDATE streaming.query_definitions SET fingerprint = NULL WHERE name = 'damaged';
		END
	$node->restart;
	$node->wait_until("count(*) = 1 FROM streaming.query_runs WHERE ended AND error_sqlstate = 'XX001'");
	$node->sql($add_row);
	$node->wait_until('(SELECT sum(count) FROM totals) = (SELECT count(*) FROM numbers)');
	$node->sql("UPDATE streaming.query_definitions SET fingerprint = '' WHERE name = 'damaged'");
	is($node->sql('SELECT name, state FROM streaming.queries ORDER BY 1'), "damaged|failed\ntotals|active", 'fails just its own query');
	$node->call('drop_query', 'damaged');
};

subtest 'a synchronous standby that is down' => sub {
	my $local = 'SET synchronous_commit = local;';
	my $stalled = "count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'streaming worker' AND wait_event = 'SyncRep'";
	my $stall = sub {
		$node->wait_until("count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'streaming worker'");
		$node->sql("$local $add_row");
		$node->wait_until($stalled);
	};

	$node->append_conf('postgresql.conf', "synchronous_standby_names = 'absent'");
	$node->restart;
	for my $mode (qw(fast smart))
	{
		$stall->();
		ok($node->stop($mode, fail_ok => 1), "does not hold up a $mode shutdown");
		$node->start;
	}

	$stall->();
	$node->sql("$local SELECT streaming.stop_query('totals')");
	is($node->status('totals', 'state, pid'), 'stopped|', 'or stop_query');
	$node->sql("$local SELECT streaming.create_query('failing', 'SELECT 1 / (n - n) FROM numbers')");
	like($node->error_of("SELECT streaming.await_termination('failing')"), qr/22012/, 'or the report of an error');

	$node->sql("$local SELECT streaming.start_query('totals')");
	$stall->();
	$node->sql("ALTER SYSTEM SET synchronous_standby_names = ''; SELECT pg_reload_conf()");
	keeps_up('totals', 'nothing is lost or doubled');
};

$node->finish;
done_testing();
