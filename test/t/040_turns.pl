# More queries than worker processes: who rests, who is woken, and who makes room.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => "streaming.max_workers = 1\nautovacuum = off\nmax_prepared_transactions = 2");
my $rests = "state = 'active' AND pid IS NULL AND status_message LIKE '%gave up its worker slot%'";

sub totals
{
	my ($name) = @_;

	return "SELECT n % 4 AS key, count(*), sum(n) FROM ${name}_in GROUP BY 1";
}

sub create_totals
{
	my ($name, %arguments) = @_;

	$node->sql("CREATE TABLE ${name}_in AS SELECT 1 AS n");
	return $node->create_query($name, totals($name), %arguments);
}

# No call wakes the query here.
sub keeps_up
{
	my ($name, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->wait_for_status($name, "total_input_rows = (SELECT count(*) FROM ${name}_in)");
	return $node->same_rows("TABLE $name", totals($name), $label);
}

sub put_to_rest
{
	my ($name) = @_;

	$node->wait_until("count(*) > 0 FROM streaming.process_all_available('other'), streaming.queries WHERE name = '$name' AND $rests");
	return;
}

sub set_max_workers
{
	my ($count) = @_;

	return $node->sql("ALTER SYSTEM SET streaming.max_workers = $count; SELECT pg_reload_conf()");
}

create_totals($_) for qw(first other);

subtest 'what wakes a query that rests' => sub {
	is($node->sql("SELECT count(*) FROM streaming.queries WHERE state = 'active'"), 2, 'both are active');
	keeps_up($_, "$_ has had a turn") for qw(first other);
	my $run_id = $node->status('first', 'run_id');
	my $offset = -s $node->logfile;

	put_to_rest('first');
	$node->sql('INSERT INTO first_in VALUES (2)');
	keeps_up('first', 'a commit');

	$node->sql("BEGIN; INSERT INTO first_in VALUES (3); PREPARE TRANSACTION 'later'");
	put_to_rest('first');
	$node->sql("COMMIT PREPARED 'later'");
	keeps_up('first', 'COMMIT PREPARED');

	# Reading can prune pages, so this session makes no new read between the two positions.
	my $turns = "SELECT streaming.process_all_available('first'); SELECT streaming.process_all_available('other');";
	my $position = 'SELECT pg_current_wal_insert_lsn(), pg_snapshot_xmax(pg_current_snapshot());';
	my ($before, $after) = grep { $_ ne '' } split /\n/, $node->sql("$turns $turns VACUUM; $turns $position" . $turns x 5 . $position);
	is($after, $before, 'a change of process writes no WAL');
	is($node->status('first', 'run_id'), $run_id, 'keeps the run id');
	is(slurp_file($node->logfile, $offset), '', 'and is not logged');

	put_to_rest('first');
	my $launcher = "FROM pg_stat_activity WHERE backend_type = 'streaming launcher'";
	$node->sql("SELECT pg_terminate_backend(pid, 60000) $launcher; INSERT INTO first_in VALUES (4)");
	keeps_up('first', 'a commit while there is no launcher');
};

subtest 'a hole in the offsets' => sub {
	my $position = "positions[1] FROM streaming.offset_log WHERE name = 'first' ORDER BY batch_id DESC LIMIT 1";

	$node->sql("BEGIN; INSERT INTO first_in VALUES (0); PREPARE TRANSACTION 'undone'; ROLLBACK PREPARED 'undone'");
	put_to_rest('first');
	$node->sql('INSERT INTO first_in VALUES (0)');
	keeps_up('first', 'is left by an aborted writer');
	like($node->sql("SELECT $position"), qr/chunks=[\d-]+,/, 'shows in the position');
	put_to_rest('first');
	$node->sql('INSERT INTO first_in VALUES (0)');
	keeps_up('first', 'outlives the process');
	unlike($node->sql("SELECT $position"), qr/chunks=[\d-]+,/, 'and is closed in the first look of the next');
};

subtest 'triggers and watermarks' => sub {
	create_totals('paced', trigger => "'100 ms'");
	keeps_up('paced', 'an interval trigger runs at the start');
	put_to_rest('paced');
	$node->sql('INSERT INTO paced_in VALUES (2)');
	keeps_up('paced', 'and is woken for rows');

	create_totals('rare', trigger => "'365 days'");
	keeps_up('rare', 'so does a long one');
	put_to_rest('rare');
	$node->sql('INSERT INTO rare_in VALUES (2); INSERT INTO first_in VALUES (5)');
	keeps_up('first', 'a later commit has been served');
	is($node->status('rare', "lag_rows, $rests"), '1|t', 'but a trigger that is not due rests on');
	$node->catches_up('rare', totals('rare'), 'until process_all_available');

	$node->sql("CREATE TABLE ticks AS SELECT timestamptz '2020-01-01' AS ts");
	$node->create_query('minutes', "SELECT window_start, count(*) FROM ticks, streaming.tumble(ts, '1 minute') GROUP BY 1",
		sources => "ARRAY[streaming.source('ticks', 'ts', '0')]",
		output_mode => "'append'");
	put_to_rest('minutes');
	$node->sql("SELECT streaming.advance_watermark('minutes', 'infinity')");
	$node->wait_until('count(*) = 1 FROM minutes');
	$node->same_rows('TABLE minutes', 'SELECT ts, 1 FROM ticks', 'advance_watermark wakes a query');
	$node->call('drop_query', qw(paced rare minutes));
};

subtest 'managing queries while no process is free' => sub {
	put_to_rest('first');
	$node->sql("SELECT streaming.stop_query('first'); INSERT INTO first_in VALUES (6)");
	is($node->status('first', 'state'), 'stopped', 'a query that rests can be stopped');
	my $run_id = $node->call('start_query', 'first');
	is($node->status('first', 'state, run_id'), "active|$run_id", 'and started');
	keeps_up('first', 'it then runs');

	$node->sql('CREATE TABLE many_in AS SELECT 1 AS n');
	$node->sql("SELECT streaming.create_query('many' || i, 'TABLE many_in') FROM generate_series(1, 5) i");
	$node->wait_until("sum(total_input_rows) = 5 FROM streaming.queries WHERE name LIKE 'many%'");
	is($node->sql('SELECT count(*) FROM many1, many2, many3, many4, many5'), 1, 'one transaction creates more queries than there are processes');
	$node->call('drop_query', map { "many$_" } 1 .. 5);

	my $session = $node->session;
	set_max_workers(0);
	$node->wait_until('count(pid) = 0 FROM streaming.queries');
	$node->sql('INSERT INTO first_in VALUES (7)');
	$node->wait_for_status('first', "status_message LIKE '%streaming.max_workers leaves none'");
	set_max_workers(1);
	keeps_up('first', 'streaming.max_workers can be lowered and raised by a reload');

	$session->query_safe("BEGIN; SELECT streaming.create_query('open', 'TABLE many_in')");
	$node->sql('INSERT INTO first_in VALUES (8)');
	keeps_up('first', 'a start that has yet to commit keeps no process from others');
	$session->quit;
};

subtest 'a worker that waits for a lock' => sub {
	my $run_id = $node->status('first', 'run_id');
	my $holder = $node->hold_sink('first');

	$node->sql('INSERT INTO first_in VALUES (9)');
	$node->wait_until_held('first');
	$node->sql('INSERT INTO other_in VALUES (2)');
	keeps_up('other', 'makes room for another');
	$holder->quit;
	keeps_up('first', 'and runs its batch later');
	is($node->status('first', 'state, run_id'), "active|$run_id", 'in the same run');
};

subtest 'a new run whose first process is lost to a lock' => sub {
	create_totals('altered', trigger => "'365 days'");
	keeps_up('altered', 'follows one with a long interval');
	put_to_rest('altered');

	my $holder = $node->session;
	$holder->query_safe('BEGIN; LOCK altered_in');
	$node->sql("SELECT streaming.alter_query('altered', trigger => '100 ms')");
	$node->wait_until_held('altered');
	$node->call('process_all_available', 'other');
	$holder->query_safe('INSERT INTO altered_in VALUES (2); COMMIT');
	$holder->quit;
	keeps_up('altered', 'and does not inherit its schedule');
	$node->call('drop_query', 'altered');
};

subtest 'queries that always have rows' => sub {
	$node->sql(<<~'END');
		CREATE FUNCTION feed() RETURNS trigger LANGUAGE plpgsql AS $$
		BEGIN
			EXECUTE format('INSERT INTO %I VALUES (1), (2)', TG_TABLE_NAME || '_in');
			PERFORM pg_sleep(0.1);
			RETURN NULL;
		END $$;
		END
	for my $name (qw(busy finite))
	{
		create_totals($name,
			start => 'false',
			trigger => $name eq 'busy' ? "'on_commit'" : "'available_now'",
			sources => "ARRAY[streaming.source('${name}_in', max_rows_per_batch => 1)]");
		$node->sql("INSERT INTO ${name}_in SELECT generate_series(1, 5); CREATE TRIGGER feed AFTER INSERT ON $name EXECUTE FUNCTION feed()");
	}
	$node->call('start_query', qw(busy finite));
	$node->wait_until("count(*) > 0 FROM streaming.queries WHERE status_message LIKE 'Waiting for a free worker slot: other queries%'");
	$node->sql('INSERT INTO first_in VALUES (10)');
	keeps_up('first', 'do not starve another');
	$node->call('await_termination', 'finite');
	is($node->status('finite', 'total_input_rows'), 6, 'available_now keeps its end over several turns');
	$node->call('drop_query', qw(busy finite));
};

subtest 'a large state' => sub {
	set_max_workers(2);
	$node->sql("CREATE TABLE large_in AS SELECT repeat(md5(n::text), 10) AS key FROM generate_series(1, 100000) n");
	$node->create_query('large', 'SELECT DISTINCT key FROM large_in');
	$node->call('process_all_available', 'large');
	my $pid = $node->status('large', 'pid');

	$node->call('process_all_available', (qw(first other)) x 5);
	is($node->status('large', 'pid'), $pid, 'keeps its process while small ones take turns');
};

subtest 'two callers that each hold up the query of the other' => sub {
	for my $processes (3, 1)
	{
		my %session = map { $_ => $node->session } qw(first other);
		my %awaits = (first => 'other', other => 'first');

		set_max_workers($processes);
		$session{$_}->query_safe("BEGIN; LOCK TABLE $_ IN SHARE MODE") for keys %session;
		$node->sql('INSERT INTO first_in VALUES (0); INSERT INTO other_in VALUES (0)');
		$session{$_}->query_until(qr/sent/, <<~"END") for keys %session;
			\\set ON_ERROR_STOP off
			\\echo sent
			SELECT streaming.process_all_available('$awaits{$_}');
			\\echo outcome :SQLSTATE
			END
		my @outcomes = map { $_->query_until(qr/outcome \w{5}/, '') =~ /outcome (\w{5})/ } values %session;
		is(join(' ', sort @outcomes), '00000 40P01', "one gets an error, with streaming.max_workers = $processes");
		$_->quit for values %session;
	}
};

$node->finish;
done_testing();
