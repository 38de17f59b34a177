# Partition workers: when they start, whose rights and settings they have, how they fail, and when they leave.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "streaming.debug_partition_workers = off\nstreaming.max_workers = 4");
my @points = $node->fault_points(partition => 1) or plan skip_all => 'the build has no fault points';
my $crew = "FROM pg_stat_activity WHERE backend_type = 'streaming partition worker'";
my $three = q{'{"partitions": 3}'};

# A chunk for each of three processes.
my $spread = 3 * 1024;

$node->new_database('shop');
$node->sql(<<~'END');
	CREATE EXTENSION streaming;
	CREATE TABLE events (n int);
	CREATE TABLE rates AS SELECT 1 AS rate;
	CREATE ROLE alice;
	GRANT ALL ON SCHEMA public TO alice;
	GRANT USAGE ON SCHEMA streaming TO alice;
	GRANT ALL ON events TO alice;
	CREATE FUNCTION process() RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS 'BEGIN RETURN pg_backend_pid(); END';
	CREATE FUNCTION in_crew() RETURNS bool LANGUAGE sql STABLE PARALLEL SAFE SECURITY DEFINER
		AS 'SELECT leader_pid IS NOT NULL FROM pg_stat_activity WHERE pid = pg_backend_pid()';
	END

my $db = $node->connection;

sub add_rows
{
	my ($count) = @_;

	return $db->query("INSERT INTO events SELECT max + n FROM (SELECT coalesce(max(n), 0) AS max FROM events) e, generate_series(1, $count) n");
}

sub run_batch
{
	my ($name, $rows) = @_;

	add_rows($rows);
	return $db->query("SELECT streaming.process_all_available('$name')");
}

sub crew_pids
{
	return $db->query("SELECT string_agg(pid::text, ',' ORDER BY pid) $crew");
}

sub set_for_server
{
	my ($name, $value) = @_;

	$db->query("ALTER SYSTEM SET $name = '$value'");
	$db->query('SELECT pg_reload_conf()');
	return $db->wait_until("current_setting('$name') = '$value'");
}

sub drop_query
{
	my ($name) = @_;

	$db->query("SELECT streaming.drop_query('$name')");
	return $db->query("DROP TABLE IF EXISTS $name; TRUNCATE events");
}

# Returns once a partition worker is held in a batch.
sub pause_batch
{
	my $offset = -s $node->logfile;

	$node->arm('partition_order', 'pause');
	add_rows(6);
	return Connection::poll('the pause', sub { slurp_file($node->logfile, $offset) =~ /reached fault point partition_order/ });
}

my $totals = 'SELECT n % 7 AS k, count(*), sum(n) FROM events GROUP BY 1';

subtest 'they start for a large batch, and stay' => sub {
	$node->create_query('totals', $totals, options => $three);
	run_batch('totals', 100);
	is(crew_pids(), '', 'a small batch starts none');

	run_batch('totals', 120_000);
	is( $db->query("SELECT count(*), application_name, leader_pid = (SELECT pid FROM streaming.queries) $crew GROUP BY 2, 3"),
		'2|totals|t', 'a large one starts all, under the name of the query');
	is($db->query('SELECT max(num_input_rows), sum(num_input_rows) FROM streaming.progress'),
		'120000|120100', 'the progress counts the rows of all processes');

	my $pids = crew_pids();

	run_batch('totals', 5);
	run_batch('totals', 30_000);
	is(crew_pids(), $pids, 'the same processes serve later batches');
	$node->catches_up('totals', $totals, 'the result is exact');
	drop_query('totals');
	is(crew_pids(), '', 'none outlives its query');
};

set_for_server('streaming.debug_partition_workers', 'on');

subtest 'they run as the leader does' => sub {
	my $select = <<~'END';
		SELECT n, process(), current_user::text AS who, session_user::text AS login, now() AS at, doubled(n),
			   current_setting('TimeZone') AS zone, current_setting('work_mem') AS memory, nullif(current_setting('shop.name', true), '') AS shop FROM events
		END

	$node->sql(<<~"END");
		CREATE FUNCTION doubled(n int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN n * 2;
		SET ROLE alice;
		SET TimeZone = 'Asia/Tokyo';
		SELECT streaming.create_query('seen', \$\$$select\$\$, options => $three);
		END
	$db->query("SELECT streaming.process_all_available('seen')");
	$db->query("ALTER DATABASE shop SET shop.name = 'set after the leader connected'");
	run_batch('seen', $spread);
	is($db->query('SELECT count(DISTINCT process), count(DISTINCT at), who, login, zone, shop FROM seen GROUP BY 3, 4, 5, 6'),
		'3|1|alice|alice|Asia/Tokyo|', 'with its owner, its time and its settings');

	my $pids = crew_pids();

	$db->query('CREATE OR REPLACE FUNCTION doubled(n int) RETURNS int LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN n * 20');
	set_for_server('work_mem', '5MB');
	$db->query("SELECT streaming.process_all_available('seen')");
	run_batch('seen', $spread);
	is($db->query("SELECT count(DISTINCT process), doubled / n, memory FROM seen WHERE n > $spread GROUP BY 2, 3"),
		'3|20|5MB', 'they follow a new function and a reload');
	is(crew_pids(), $pids, 'without a restart');
	drop_query('seen');
};

subtest 'they start no parallel workers of their own' => sub {
	my $select = 'SELECT n, process(), rates_below(n) FROM events WHERE n % 1024 = 0';

	$db->query(<<~'END');
		CREATE FUNCTION rates_below(n int) RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
		SET max_parallel_workers_per_gather = 1 SET parallel_setup_cost = 0 SET parallel_tuple_cost = 0 SET min_parallel_table_scan_size = 0
		AS 'SELECT count(*) FROM rates WHERE rate < n'
		END
	$node->create_query('nested', $select, options => $three);
	$db->query("SELECT streaming.process_all_available('nested')");
	run_batch('nested', $spread);
	is($db->query('SELECT count(DISTINCT process), sum(rates_below) FROM nested'), '3|3', 'though a function asks for some');
	is($db->query("SELECT count(*) $crew AND leader_pid IS NOT NULL"), 2, 'and so stay in the lock group');
	drop_query('nested');
};

subtest 'a batch whose exchanges exceed temp_file_limit is run alone' => sub {
	set_for_server('temp_file_limit', '1MB');
	$node->create_query('wide', "SELECT n, repeat((n % 10)::text, 5000000) AS filler FROM events WHERE n % 1024 = 0", options => $three);
	run_batch('wide', $spread);
	is($db->query('SELECT count(*), sum(length(filler)) FROM wide'), '3|15000000', 'and its result is whole');
	drop_query('wide');
	set_for_server('temp_file_limit', '-1');
};

subtest 'their errors are the query\'s' => sub {
	$db->query(<<~'END');
		CREATE FUNCTION picky(n int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
		BEGIN
			IF in_crew() THEN RAISE insufficient_privilege USING MESSAGE = 'not here', DETAIL = repeat('why ', 500000), HINT = 'how'; END IF;
			RETURN n;
		END $$
		END
	$node->create_query('refused', 'SELECT picky(n) FROM events', options => $three);
	add_rows($spread);
	$node->wait_for_status('refused', "state = 'failed'");
	is($node->status('refused', 'error_sqlstate, error_message, left(error_detail, 7), error_hint'),
		'42501|not here|why why|how', 'with all fields, though they are longer than the queue');
	drop_query('refused');

	$node->create_query('divided', 'SELECT 10 / (n - 3000) AS q FROM events', options => $three);
	add_rows($spread);
	$node->wait_for_status('divided', "state = 'failed'");
	like($node->status('divided', 'error_sqlstate, error_detail'), qr/^22012\|Failing row .* has \(n\)=\(3000\)/, 'a bad row is named');
	drop_query('divided');

	$node->create_query('skipped', 'SELECT n, 10 / (n % 256) AS q, process() FROM events',
		options => q{'{"partitions": 3, "on_error": "skip", "rejects": "bad"}'});
	run_batch('skipped', $spread);
	is($db->query('SELECT count(*), count(DISTINCT process) FROM skipped'), '3060|3', 'each process skips its own bad rows');
	is($node->status('skipped', 'total_input_rows, total_skipped_rows'), '3072|12', 'they are counted');
	$node->same_rows("SELECT (data->>'n')::int, error_message FROM bad", "SELECT n, 'division by zero' FROM events WHERE n % 256 = 0", 'and kept');
	drop_query('skipped');
};

$node->create_query('totals', $totals, options => $three);

subtest 'a failure costs one batch' => sub {
	for my $point (grep { $_ ne 'partition_start' } @points)
	{
		for my $action (qw(53100 22012 exit))
		{
			$node->arm($point, $action);
			add_rows(6);
			Connection::poll($point, sub { !-e $node->fault_file($point) });
			$node->catches_up('totals', $totals, "$action at $point");
		}
	}

	$node->arm('partition_after_state', 'crash');
	$node->connection->attempt('INSERT INTO events VALUES (0)');
	$db->wait_until_lost;
	$db->wait_until("state = 'active' AND total_input_rows = (SELECT count(*) FROM events) FROM streaming.queries");
	$node->catches_up('totals', $totals, 'a crash');

	$node->arm('partition_order', '53100', repeat => 1);
	add_rows(6);
	$node->catches_up('totals', $totals, 'if they keep failing, the leader runs the batch alone');
	$node->disarm('partition_order');
};

subtest 'between batches, a loss costs nothing' => sub {
	run_batch('totals', 6);

	my $run = $node->status('totals', 'pid, run_id');

	for my $function (qw(pg_terminate_backend pg_cancel_backend))
	{
		$db->wait_until("count(*) = 2 $crew AND state = 'idle'");
		$db->query("SELECT $function(min(pid)) $crew");
		$db->wait_until("count(*) = 0 $crew");
		add_rows(6);
		$node->catches_up('totals', $totals, $function);
	}
	is($node->status('totals', 'pid, run_id'), $run, 'the run goes on');
};

subtest 'they give way to other queries' => sub {
	$node->create_query("copy_$_", 'SELECT n FROM events', options => q{'{"partitions": 1}'}) for 1, 2;
	$db->wait_until('count(pid) = 3 FROM streaming.queries');
	run_batch('totals', 6);
	is($db->query("SELECT count(*) $crew"), 1, 'and take only what is left');
	$node->catches_up('totals', $totals, 'the result is exact with a smaller crew');

	set_for_server('streaming.max_workers', 5);
	Connection::poll('a full crew', sub { run_batch('totals', 6); $db->query("SELECT count(*) $crew") == 2 });
	$node->catches_up('totals', $totals, 'and with a larger one, when a process has come free');

	set_for_server('streaming.max_workers', 3);
	$db->wait_until("count(*) = 0 $crew");
	add_rows(6);
	$node->catches_up('totals', $totals, 'and with none');
	$db->query("SELECT streaming.drop_query('copy_$_')") for 1, 2;
	set_for_server('streaming.max_workers', 4);
};

subtest 'a stop ends a batch that they hold up' => sub {
	pause_batch();
	$db->query("SELECT streaming.stop_query('totals')");
	is(crew_pids(), '', 'they have gone when it returns');
	$node->disarm('partition_order');

	$node->arm('partition_start', 'exit');
	$db->query("SELECT streaming.start_query('totals')");
	$node->catches_up('totals', $totals, 'a worker that cannot start leaves the batch to the leader');
	ok($node->log_contains('could not start partition workers'), 'which says so');
	drop_query('totals');
};

subtest 'their waits for locks are the query\'s' => sub {
	my $holder = $node->connection;

	$db->query(<<~'END');
		CREATE FUNCTION rate(n int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE AS $$
		BEGIN
			IF in_crew() THEN RETURN (SELECT rate FROM rates); END IF;
			RETURN 1;
		END $$
		END
	$node->create_query('rated', 'SELECT n, rate(n) FROM events', options => $three);

	my $pid = $holder->query('BEGIN; LOCK TABLE rates; SELECT pg_backend_pid()');

	add_rows($spread);
	$node->wait_for_status('rated', "waiting_for = 'AccessShareLock on rates' AND $pid = ANY (blocked_by)");
	like(eval { $holder->query("SELECT streaming.process_all_available('rated')") } // $@, qr/^40P01/, 'a wait for the query is a deadlock');
	$holder->disconnect;
	$node->catches_up('rated', 'SELECT n, 1 FROM events', 'the batch goes on');
};

pause_batch();
$db->disconnect;
$node->database('postgres');
is($node->error_of('DROP DATABASE shop'), '', 'a database is dropped under a batch');
$node->disarm('partition_order');

subtest 'where the server is full, a crew stays until a process is free' => sub {
	$node->append_conf('postgresql.conf', "max_worker_processes = 4\nmax_logical_replication_workers = 0");
	$node->restart;
	$node->new_database('small');
	$node->sql('CREATE EXTENSION streaming; CREATE TABLE events (n int)');
	$db = $node->connection;
	$node->create_query('copy', 'SELECT n FROM events', options => q{'{"partitions": 1}'});
	$node->create_query('totals', $totals, options => $three);
	Connection::poll('a crew', sub { run_batch('totals', 6); crew_pids() ne '' });

	my $pids = crew_pids();

	run_batch('totals', 6) for 1 .. 3;
	is($db->query("SELECT count(*), min(pid) $crew"), "1|$pids", 'it is not replaced in vain');
	$db->query("SELECT streaming.drop_query('copy')");
	Connection::poll('a full crew', sub { run_batch('totals', 6); $db->query("SELECT count(*) $crew") == 2 });
	$node->catches_up('totals', $totals, 'the larger crew has the whole state');
};

$node->finish;
done_testing();
