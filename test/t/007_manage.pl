# Creating, starting, stopping, awaiting and dropping queries, and rolling that back.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $create = "SELECT streaming.create_query('totals', '$totals')";
my $workers = "FROM pg_stat_activity WHERE backend_type = 'streaming worker'";
my $capture_triggers = "SELECT count(*) FROM pg_trigger WHERE tgrelid = 'numbers'::regclass";

# No call wakes the worker here, so it must be running by itself.
sub still_runs
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql('INSERT INTO numbers SELECT max(n) + 1 FROM numbers');
	$node->wait_for_status('totals', "state = 'active' AND total_input_rows = (SELECT count(*) FROM numbers)");
	return $node->same_rows('TABLE totals', $totals, $label);
}

$node->sql('CREATE TABLE numbers AS SELECT generate_series(1, 10) AS n');

subtest 'rollback' => sub {
	$node->sql("BEGIN; $create; INSERT INTO numbers VALUES (11); ROLLBACK");
	$node->wait_until("count(*) = 0 $workers");
	is($node->sql("SELECT count(*), to_regclass('totals'), ($capture_triggers) FROM streaming.queries"),
		'0||0', 'of create_query leaves no query, sink or trigger');

	$node->sql("BEGIN; INSERT INTO numbers VALUES (11); $create; INSERT INTO numbers VALUES (12); COMMIT");
	still_runs('a query starts at commit, with the rows that its transaction wrote');

	for my $call ("stop_query('totals')", "drop_query('totals', drop_sink => true)")
	{
		$node->sql("BEGIN; SELECT streaming.$call; ROLLBACK");
		still_runs("of $call");
		$node->sql("BEGIN; SAVEPOINT s; SELECT streaming.$call; ROLLBACK TO s; INSERT INTO numbers VALUES (0); COMMIT");
		still_runs("to a savepoint before $call");
	}

	$node->call('stop_query', 'totals');
	$node->sql("INSERT INTO numbers VALUES (0); BEGIN; SELECT streaming.start_query('totals'); ROLLBACK");
	$node->wait_until("count(*) = 0 $workers");
	is($node->status('totals', 'state, lag_rows'), 'stopped|1', 'of start_query leaves it stopped, with no batch run');

	$node->call('start_query', 'totals');
	$node->sql("BEGIN; SELECT streaming.stop_query('totals'); SELECT streaming.start_query('totals'); COMMIT");
	still_runs('a stop and a start in one transaction');
	$node->sql("BEGIN; SELECT streaming.stop_query('totals'); SELECT streaming.start_query('totals'); ROLLBACK");
	still_runs('and their rollback');
};

subtest 'a call that would wait for its own transaction' => sub {
	my %causes = (
		'created it' => "SELECT streaming.drop_query('totals', drop_sink => true); $create",
		'started it' => "SELECT streaming.stop_query('totals'); SELECT streaming.start_query('totals')",
		'locked its sink' => "LOCK TABLE totals; \\! psql -Xqc 'INSERT INTO numbers VALUES (0)' \"@{[ $node->connstr('postgres') ]}\"\n");

	for my $cause (sort keys %causes)
	{
		for my $function (qw(process_all_available await_termination))
		{
			like($node->error_of("BEGIN; $causes{$cause}; SELECT streaming.$function('totals')"),
				qr/ERROR:  (?:25|40|55)\w{3}: .*"totals".*HINT/s, "$function is an error in the transaction that $cause");
			still_runs('the query is none the worse');
		}
	}
};

subtest 'timeouts' => sub {
	is($node->sql("SELECT streaming.await_termination('totals', '20 ms')"), 'f', 'await_termination returns false');

	my $holder = $node->hold_sink('totals');
	$node->sql('INSERT INTO numbers VALUES (0)');
	$node->wait_until_held('totals');
	like($node->error_of("SELECT streaming.$_('totals', '20 ms')"), qr/57014: timed out .*"totals"/, "$_ raises 57014")
	  for qw(process_all_available stop_query);
	$holder->quit;
	still_runs('a stop that timed out leaves the query running');
};

subtest 'stop_query and start_query' => sub {
	my $waiter = $node->session;
	my $pid = $waiter->query_safe('SELECT pg_backend_pid()');

	$waiter->query_until(qr/sent/, "\\echo sent\nSELECT streaming.await_termination('totals');\n");
	$node->wait_until("wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = $pid");
	is($node->sql("SELECT streaming.stop_query('totals'); SELECT count(*) $workers"), "\n0", 'a stop returns once the worker has gone');
	is($waiter->query_until(qr/\n/, ''), "t\n", 'it ends an await_termination');
	$waiter->quit;

	is($node->call('await_termination', 'totals'), 't', 'a stopped query is not waited for');
	is($node->error_of("SELECT streaming.stop_query('totals')"), '', 'it can be stopped again');
	$node->sql('INSERT INTO numbers VALUES (0)');
	like($node->error_of("SELECT streaming.process_all_available('totals')"),
		qr/55000: .*HINT: .*start_query/s, 'process_all_available says that it cannot get there');

	my ($id, $old_run_id) = split /\|/, $node->status('totals', 'id, run_id');
	my $run_id = $node->call('start_query', 'totals');
	isnt($run_id, $old_run_id, 'a start makes a new run id');
	still_runs('the query resumes');
	is($node->status('totals', 'id, run_id'), "$id|$run_id", 'with its id, and that run id');
	like(slurp_file($node->logfile), qr/LOG:  streaming query "totals" \(id $id, run id $run_id\) started/, 'the log names all three');
	is($node->sql("SELECT application_name $workers"), 'totals', 'pg_stat_activity names the query');
};

subtest 'retention' => sub {
	my $add_batch = "INSERT INTO numbers VALUES (1); SELECT streaming.process_all_available('brief');";

	$node->create_query('brief', $totals, options => q{'{"retain_batches": 5}'});
	$node->call('process_all_available', 'brief');
	$node->sql($add_batch x 120);
	is($node->sql("SELECT min(batch_id), max(batch_id), count(*) FROM streaming.$_ WHERE name = 'brief'"),
		'116|120|5', "$_ keeps the last batches")
	  for qw(offset_log commit_log progress source_progress state_operator_progress);

	$node->sql("INSERT INTO numbers VALUES (1); SELECT streaming.process_all_available('totals');" x 101);
	is($node->sql("SELECT count(*) FROM streaming.commit_log WHERE name = 'totals'"), 100, 'the default is 100');

	$node->sql("SELECT streaming.drop_query('totals')");
	cmp_ok($node->sql('SELECT min(version) FROM streaming.state_pieces'), '>', 60, 'old versions of the state go');
	$node->call($_, 'brief') for qw(stop_query start_query);
	$node->sql($add_batch);
	$node->same_rows('TABLE brief', $totals, 'what is kept is enough to resume');
	$node->wait_until('count(*) = 0 FROM ' . $node->sql('SELECT change_log FROM streaming.captured_tables'));
};

subtest 'drop_query' => sub {
	$node->sql("INSERT INTO numbers VALUES (0); SELECT streaming.drop_query('brief', drop_sink => true)");
	is($node->sql("SELECT count(*) $workers"), 0, 'the worker has gone');
	is($node->sql("SELECT to_regclass('totals'), to_regclass('brief')"), 'totals|', 'the sink goes only when asked');
	is($node->sql($capture_triggers), 0, 'capture ends with the last query');

	# The one row of "generation" is the database's, not a query's.
	my @tables = split /\n/, $node->sql("SELECT tablename FROM pg_tables WHERE schemaname = 'streaming' AND tablename <> 'generation'");
	is($node->sql(join ' UNION ', map { "SELECT '$_' FROM streaming.$_" } @tables), '', 'no row is left behind');
};

$node->finish;
done_testing();
