# Queries on Citus through killed nodes, and through shards that move under writers.
use strict;
use warnings;

use CitusCluster;
use Connection;
use Test::More;

CitusCluster::skip_all_without_citus();

# Nothing here may rest on Citus finishing a commit in time, and one test needs it not to.
my $cluster = CitusCluster->launch(conf => 'citus.recover_2pc_interval = -1');
my $coordinator = $cluster->coordinator;
my ($first, $second) = $cluster->workers;

{
	local $ENV{PGOPTIONS} = '-c citus.enable_ddl_propagation=off';
	plan skip_all => 'needs a build with fault points' if !$coordinator->fault_points;
}

$coordinator->sql(<<~'END');
	CREATE TABLE clicks (id bigserial, ts timestamptz NOT NULL, user_id int NOT NULL, page text, PRIMARY KEY (user_id, id));
	CREATE TABLE copied (id bigint PRIMARY KEY, user_id int);
	SELECT create_distributed_table('clicks', 'user_id'), create_distributed_table('copied', 'id', colocate_with => 'none');
	CREATE TABLE writing AS SELECT false AS goes_on;
	SELECT create_reference_table('writing');
	END

my $minutes = q{SELECT window_start, page, count(*) FROM clicks, streaming.tumble(ts, '1 minute') GROUP BY 1, 2};
my %selects = (
	filtered => 'SELECT user_id, id FROM clicks',
	copied => 'SELECT id, user_id FROM clicks',
	by_user => 'SELECT user_id, count(*), max(id) FROM clicks GROUP BY user_id',
	by_page => 'SELECT page, count(*), sum(id) FROM clicks GROUP BY page');
my @names = sort keys %selects;

sub add_clicks
{
	my ($minute) = @_;

	return $coordinator->sql("INSERT INTO clicks (ts, user_id, page) "
		  . "SELECT timestamptz '2024-01-01' + $minute * interval '1 minute', i, 'page ' || i % 3 FROM generate_series(1, 40) i");
}

sub all_catch_up
{
	my ($label, @some) = @_;

	$cluster->catches_up($_, $selects{$_}, label => "$label: $_") for @some ? @some : @names;
	return;
}

sub states
{
	my ($name) = @_;

	return $coordinator->sql("SELECT string_agg(state, ' ') FROM streaming.citus_queries WHERE name = '$name'");
}

sub set_standby
{
	my ($node, $name) = @_;

	return $node->sql("ALTER SYSTEM SET synchronous_standby_names = '$name'; SELECT pg_reload_conf()");
}

# Leaves the first worker's next batch of a query prepared on the coordinator.  Its own commit is on disk,
# and waits for a standby that does not exist.
sub hold_between_phases
{
	my ($name, $insert) = @_;
	my $log_size = -s $first->logfile;
	my $probe = $first->connection;
	my $is_busy = 0;

	$first->arm('before_commit', 'pause', query => $name);
	$insert->();
	$first->wait_for_log(qr/reached fault point before_commit/, $log_size);
	set_standby($first, 'nobody');

	# The setting takes effect a moment later, which only a commit that waits shows.
	Connection::poll('commits to wait', sub {
		$probe->begin_query("SELECT pg_logical_emit_message(true, 'probe', '')") if !$is_busy;
		my $state = $first->sql("SELECT coalesce(wait_event, '') FROM pg_stat_activity WHERE query ~ '^SELECT pg_logical_emit'");

		$is_busy = $state ne 'ClientRead';
		$probe->end_query if !$is_busy;
		return $state eq 'SyncRep';
	});
	$first->disarm('before_commit');
	$first->wait_for_status($name, q{waiting_for = 'a synchronous standby' OR pid IN (SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep')});
	return;
}

sub crash_first
{
	$first->stop('immediate');
	$first->reset_settings;
	return $first->start;
}

# Calls a function while two sessions insert, one of them through a worker.
sub under_writers
{
	my ($function) = @_;
	my @writers = map { $_->connection } $coordinator, $second;
	my $before = $coordinator->sql('SELECT count(*) FROM clicks');

	$coordinator->sql('UPDATE writing SET goes_on = true');
	$_->begin_query(<<~'END') for @writers;
		DO $$ BEGIN
			WHILE (SELECT goes_on FROM writing) LOOP
				INSERT INTO clicks (ts, user_id, page) VALUES ('2024-01-02', (random() * 40)::int, 'page ' || (random() * 5)::int);
				COMMIT;
				PERFORM pg_sleep(0.01);
			END LOOP;
		END $$
		END
	$coordinator->wait_until("count(*) > $before FROM clicks");
	$function->();
	$before = $coordinator->sql('SELECT count(*) FROM clicks');
	$coordinator->wait_until("count(*) > $before + 20 FROM clicks");
	$coordinator->sql('UPDATE writing SET goes_on = false');
	$_->end_query for @writers;
	return;
}

$coordinator->sql("SELECT streaming.citus_create_query('$_', '$selects{$_}', sink => '$_')") for @names;
$coordinator->sql(<<~"END");
	SELECT streaming.citus_create_query('minutes', \$\$$minutes\$\$, ARRAY[streaming.source('clicks', event_time => 'ts', delay => '0')], 'append')
	END
add_clicks(0);
all_catch_up('at first');

subtest 'a worker is killed in mid-batch' => sub {
	my $minute = 1;

	for my $case ([ 'by_page', 'before_commit' ], [ 'copied', 'after_sink' ], [ 'by_user', 'after_state' ])
	{
		my $witness = $first->connection;

		$witness->query('SELECT');
		$first->arm($case->[1], 'crash', query => "$case->[0]\@shards");
		$first->sql("SELECT streaming.stop_query('$case->[0]\@shards')");
		add_clicks($minute++);
		$witness->attempt("SELECT streaming.start_query('$case->[0]\@shards')");
		$witness->wait_until_lost;
		$first->wait_until('true');
		all_catch_up("$case->[0] at $case->[1]");
	}
};

subtest 'a node is down' => sub {
	$second->stop('immediate');
	is(states('by_page'), 'active unreachable active', 'the view says so');
	like($coordinator->error_of("SELECT streaming.citus_process_all_available('by_page')"), qr/08006: failed to connect/, 'a wait fails');
	like($coordinator->error_of("SELECT streaming.citus_stop_query('by_page')"), qr/08006/, 'and so does a stop');
	$second->start;
	add_clicks(4);
	all_catch_up('the stop was undone');
};

my $final = "SELECT * FROM ($minutes) m WHERE window_start < (SELECT max(ts) FROM clicks)";

subtest 'a worker is killed between the two phases of a commit' => sub {
	$cluster->catches_up('minutes', $final);
	$coordinator->sql("SELECT streaming.citus_stop_query('$_')") for qw(by_page copied);
	hold_between_phases('minutes@shards', sub { add_clicks(5) });
	crash_first();
	is($coordinator->sql('SELECT count(*) FROM pg_prepared_xacts'), 1, 'the batch stays prepared');

	add_clicks(6);
	add_clicks(7);
	$second->call('process_all_available', 'minutes@shards');
	$coordinator->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'transactionid')});
	$coordinator->call('process_all_available', 'minutes');
	is($coordinator->sql(q{SELECT count(*) FROM minutes WHERE window_start >= '2024-01-01 00:04'}), 0, 'no later watermark passes it');
	$cluster->catches_up('minutes', $final, label => 'a wait has it committed');
	$coordinator->sql("SELECT streaming.citus_start_query('$_')") for qw(by_page copied);
	all_catch_up('afterwards');
};

subtest 'a reset does not leave a prepared batch to commit after it' => sub {
	$coordinator->sql("SELECT streaming.citus_stop_query('$_')") for qw(by_page minutes copied);
	$coordinator->sql(<<~'END');
		CREATE TABLE scattered (id bigint, user_id int);
		SELECT create_distributed_table('scattered', 'id', colocate_with => 'none');
		SELECT streaming.citus_create_query('scattered', 'SELECT id, user_id FROM clicks', sink => 'scattered');
		END
	$coordinator->call('citus_process_all_available', 'scattered');
	hold_between_phases('scattered@shards', sub { add_clicks(7) });
	crash_first();
	ok($second->sql('SELECT count(*) FROM pg_prepared_xacts'), 'the batch stays prepared');
	$coordinator->call('citus_reset_query', 'scattered');
	$cluster->catches_up('scattered', $selects{copied});
	$coordinator->call('citus_drop_query', 'scattered');

	$coordinator->sql('TRUNCATE scattered');
	$first->sql(q{CREATE TABLE own (id bigint); SELECT streaming.create_query('own', 'TABLE own', sink => 'scattered')});
	hold_between_phases('own', sub { $first->sql('INSERT INTO own SELECT generate_series(1, 40)') });
	crash_first();
	$first->sql(q{SELECT streaming.alter_query('own', reset => true)});
	$first->call('process_all_available', 'own');
	$first->sql('SELECT recover_prepared_transactions()');
	is($first->sql('SELECT count(*) FROM scattered'), 40, 'nor does that of a query on one server');
	$first->call('drop_query', 'own');
	$coordinator->sql("SELECT streaming.citus_start_query('$_')") for qw(by_page minutes copied);
};

subtest 'the coordinator is killed' => sub {
	$coordinator->sql("SELECT streaming.citus_stop_query('$_')") for qw(minutes copied);
	hold_between_phases('by_page@shards', sub { add_clicks(8) });
	$coordinator->stop('immediate');
	set_standby($first, '');

	$second->sql(q{INSERT INTO clicks (ts, user_id, page) SELECT '2024-01-01 00:09', i, 'page 1' FROM generate_series(1, 40) i});
	$_->wait_for_status('by_page@shards', q{state = 'retrying'}) for $cluster->workers;
	$_->call('process_all_available', 'by_user@shards') for $cluster->workers;
	is($first->sql('SELECT sum(count) FROM by_user'), $first->sql('SELECT count(*) FROM clicks'), 'a co-located query needs no coordinator');

	$coordinator->start;
	$coordinator->sql("SELECT streaming.citus_start_query('$_')") for qw(minutes copied);
	all_catch_up('the others resume');

	my $witness = $coordinator->connection;

	$witness->query('SELECT');
	$coordinator->arm('after_sink', 'crash', query => 'by_page');
	$first->connection->attempt(q{INSERT INTO clicks (ts, user_id, page) VALUES ('2024-01-01 00:10', 1, 'page 1')});
	$witness->wait_until_lost;
	$coordinator->wait_until('true');
	all_catch_up('in the middle of a merge', 'by_page');
	$coordinator->sql(q{SELECT streaming.citus_advance_watermark('minutes', 'infinity')});
	$cluster->catches_up('minutes', $minutes);
	$coordinator->sql(q{SELECT streaming.citus_drop_query('minutes')});
};

subtest 'a single row that a command or a trigger writes to another node commits with the batch' => sub {
	$coordinator->sql(<<~'END');
		CREATE TABLE tallies AS SELECT i AS id, 0 AS n FROM generate_series(1, 2) i;
		SELECT create_distributed_table('tallies', 'id');
		CREATE TABLE events (n int);
		CREATE TABLE watched (n int);
		CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE tallies SET n = n + 1 WHERE id = 2; RETURN NULL; END';
		CREATE TRIGGER tally AFTER INSERT ON watched FOR EACH ROW EXECUTE FUNCTION tally();
		SELECT streaming.create_query('by_command', 'TABLE events', start => false,
			options => '{"foreach_batch": "UPDATE tallies SET n = n + 1 WHERE id = 1"}');
		SELECT streaming.create_query('by_trigger', 'TABLE events', sink => 'watched', start => false);
		INSERT INTO events VALUES (1);
		END
	for my $name (qw(by_command by_trigger))
	{
		$coordinator->sql('SELECT recover_prepared_transactions()');
		$coordinator->arm('after_sink', '40001', query => $name);
		$coordinator->call($_, $name) for qw(start_query process_all_available);
		is($coordinator->sql('SELECT count(*) FROM pg_dist_transaction'), 1, "$name has two phases");
	}
	is($coordinator->sql('SELECT n FROM tallies'), "1\n1", 'a retry repeats nothing');
};

subtest 'a writer with rows on both workers is no victim of a call' => sub {
	my ($near, $far) = map { $coordinator->sql(<<~"END") } $second, $first;
		SELECT min(i) FROM generate_series(1, 40) i WHERE get_shard_id_for_distribution_column('clicks', i) = @{[ $cluster->shard_on('clicks', $_) ]}
		END
	my $insert = q{INSERT INTO clicks (ts, user_id, page) VALUES ('2024-01-02', %d, 'page 1')};
	my ($writer, $caller) = map { $_->connection } $second, $coordinator;

	$selects{bystander} = 'SELECT user_id, count(*) FROM clicks GROUP BY user_id';
	for my $call ("create_query('bystander', '$selects{bystander}')", "reset_query('bystander')", "drop_query('bystander')")
	{
		$writer->query('BEGIN; ' . sprintf $insert, $near);
		$caller->begin_query("SELECT streaming.citus_$call");
		$second->wait_until(q{EXISTS (SELECT FROM pg_stat_activity WHERE query ~ 'streaming_message' AND wait_event IN ('relation', 'Extension'))});
		$writer->query(sprintf($insert, $far) . '; COMMIT');
		$caller->end_query;
		all_catch_up($call, $call =~ /^drop/ ? 'by_user' : 'bystander');
	}
};

my @movable = qw(by_page copied filtered);

for my $case ([ 'block_writes', $first, $second ], [ 'force_logical', $second, $first ])
{
	my ($mode, $from, $to) = @$case;

	subtest "a shard moves, with $mode" => sub {
		under_writers(sub { $cluster->move_shard($cluster->shard_on('clicks', $from), $from, $to, $mode) });
		all_catch_up('it is survived', @movable);
		like($coordinator->error_of(q{SELECT streaming.citus_process_all_available('by_user')}), qr/55000: .*shard.*citus_reset_query/s, 'keyed state stops');
		under_writers(sub { $coordinator->sql(q{SELECT streaming.citus_reset_query('by_user')}) });
		all_catch_up('and starts over', 'by_user');
	};
}

subtest 'a move waits for a batch that has written to the shard' => sub {
	my $mover = $coordinator->connection;
	my $log_size = -s $first->logfile;

	$first->arm('before_commit', 'pause', query => 'filtered@shards');
	add_clicks(1900);
	$first->wait_for_log(qr/reached fault point before_commit/, $log_size);
	$mover->begin_query(CitusCluster::move_command($cluster->shard_on('clicks', $first), $first, $second, 'block_writes'));
	$first->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)});
	$first->disarm('before_commit');
	$mover->end_query;
	all_catch_up('its rows go along', 'filtered');
};

subtest 'a node loses its queries as its metadata is synced anew' => sub {
	$coordinator->sql(sprintf "SELECT start_metadata_sync_to_node('%s', %d)", $second->host, $second->port);
	is(states('by_page'), 'active missing active', 'the view says so');
	like($coordinator->error_of(q{SELECT streaming.citus_process_all_available('by_page')}), qr/ERROR: .*"by_page\@shards"/, 'a wait fails');
	$coordinator->sql("SELECT streaming.citus_reset_query('$_')") for @movable;
	all_catch_up('a reset mends it', @movable);
};

subtest 'a shard moves to a new node' => sub {
	my $third = $cluster->add_worker;

	$coordinator->sql(q{SELECT replicate_reference_tables('block_writes')});
	$cluster->move_shard($cluster->shard_on('clicks', $second), $second, $third, 'block_writes');
	add_clicks(2000);
	for my $name (qw(by_page filtered))
	{
		like($coordinator->error_of("SELECT streaming.citus_process_all_available('$name')"), qr/55000: .*citus_reset_query/s, "$name stops");
		$coordinator->sql("SELECT streaming.citus_reset_query('$name')");
		all_catch_up('it starts over', $name);
	}
	is(states('by_page'), 'active active active active', 'on three nodes');
};

$cluster->finish;
done_testing();
