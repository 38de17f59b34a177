# State in partition workers: when it moves, and what the leader does for it.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => <<~'END');
	max_worker_processes = 24
	streaming.debug_partition_workers = off
	streaming.state_cache_size = 64kB
	END
my @providers = split /\n/, $node->sql('SELECT name FROM streaming.state_providers ORDER BY 1');
my $workers = q{FROM pg_stat_activity WHERE backend_type = 'streaming partition worker'};

$node->sql(<<~'END');
	CREATE TABLE events (k int);
	CREATE PROCEDURE add_events(batches int, size int) LANGUAGE plpgsql AS $$
	BEGIN
		FOR i IN 1 .. batches LOOP
			INSERT INTO events SELECT n FROM generate_series(1, size) n;
			COMMIT;
			PERFORM streaming.process_all_available(name) FROM streaming.queries;
			COMMIT;
		END LOOP;
	END $$;
	END

sub create
{
	my ($name, $select, $options, %arguments) = @_;

	return $node->create_query($name, $select, options => "'{$options}'", %arguments);
}

sub drop_all
{
	$node->sql('SELECT streaming.drop_query(name) FROM streaming.queries');
	return $node->wait_until("count(*) = 0 $workers");
}

# How many partition workers there are, and how many of them hold state.
sub holders
{
	$node->wait_until("count(*) = 0 $workers AND state IS DISTINCT FROM 'idle'");
	return $node->sql("SELECT count(*), count(*) FILTER (WHERE query LIKE 'Holding%') $workers");
}

my $counts = 'SELECT k % 500 AS k, count(*) FROM events GROUP BY 1';
my $all = @providers;

sub check_counts
{
	my ($holders, $label) = @_;

	is(holders(), $holders, $label);
	$node->same_rows("TABLE $_", $counts, "and the result is right with $_") for @providers;
	return is($node->sql(<<~'END'), 500, 'as is the number of entries');
		SELECT DISTINCT num_rows_total FROM streaming.state_operator_progress JOIN streaming.queries USING (name)
		WHERE batch_id = last_batch_id
		END
}

# With this trigger only batches move the state, however long the test takes.
my @hourly = (trigger => q{'1 hour'});

create($_, $counts, qq("partitions": 2, "state_provider": "$_", "retain_batches": 2), output_mode => q{'update'}, @hourly) for @providers;
$node->sql('CALL add_events(1, 500)');
check_counts('0|0', 'a small batch needs no partition worker');
$node->sql('CALL add_events(1, 110000)');
check_counts("$all|$all", 'a large one moves a small state at once');
$node->sql('CALL add_events(3, 500)');
check_counts("$all|$all", 'a few small ones do not move it back');
$node->sql('CALL add_events(30, 20)');
check_counts("$all|0", 'many do');
$node->sql('CALL add_events(1, 60000)');
check_counts("$all|$all", 'it moves out again');

$node->sql("SELECT pg_terminate_backend(pid, 60000) $workers; CALL add_events(1, 500)");
check_counts('0|0', 'the leader loads what lost workers held');
is($node->sql('SELECT count(*) FROM streaming.queries WHERE error_message IS NOT NULL'), 0, 'with no error');
drop_all();

$node->sql('TRUNCATE events');
create('seen', 'SELECT DISTINCT md5(k::text) FROM events', '"partitions": 2, "state_provider": "memory"', @hourly);
$node->sql(q{CALL add_events(1, 110000); SELECT streaming.stop_query('seen'); SELECT streaming.start_query('seen')});
$node->sql('CALL add_events(1, 110000)');
is(holders(), '1|0', 'one large batch does not move a large state');
$node->sql('CALL add_events(2, 110000)');
is(holders(), '1|1', 'but several do');
is($node->sql('SELECT count(*) FROM seen'), 110000, 'and it moves whole');
drop_all();

$node->sql('TRUNCATE events; ' . join '', map { "DROP TABLE $_;" } @providers);
create($_, $counts, qq("partitions": 2, "state_provider": "$_"), output_mode => q{'update'}) for @providers;
$node->sql('CALL add_events(1, 110000)');
$node->wait_until("count(*) = $all $workers AND query LIKE 'Waiting%'");
$node->sql('CALL add_events(1, 500)');
check_counts("$all|0", 'with on_commit, a lull moves it back');
is($node->sql(q{SELECT DISTINCT num_input_rows, num_processes FROM streaming.progress WHERE num_input_rows > 0 ORDER BY 1}),
	"500|1\n110000|2", 'so the next small batch is run alone');
drop_all();

$node->append_conf('postgresql.conf', 'streaming.debug_partition_workers = on');
$node->restart;

# Each batch rewrites the whole state, so an old version is not needed for long.
$node->sql('TRUNCATE events');
create("trimmed_$_", $counts, qq("partitions": 2, "state_provider": "$_", "retain_batches": 2), output_mode => q{'update'}) for qw(memory btree);
$node->sql('CALL add_events(25, 500)');
$node->wait_until('min(version) > 10 FROM streaming.state_pieces WHERE partition = 1');
$node->wait_until('count(*) BETWEEN 1 AND 24 FROM streaming.state_blocks WHERE substr(address, 5, 4) = int4send(1)');
$node->same_rows(qq{SELECT (key ->> 'k')::int, (value ->> 'count')::bigint FROM streaming.read_state('trimmed_$_')},
	$counts, "the leader trims a worker's versions, but not the last, with $_")
  for qw(memory btree);
drop_all();

# No batch but the first has input, so each later one follows from an expiry that a worker reported.
$node->sql('TRUNCATE events; CREATE TABLE timed (ts timestamptz, k int)');
for my $provider (@providers)
{
	my $options = qq("partitions": 3, "state_provider": "$provider");

	create("aged_$provider", 'SELECT DISTINCT k FROM events', qq($options, "state_ttl": "100 ms"));
	create("idle_$provider", q{SELECT k, count(*) FROM timed, streaming.tumble(ts, '100 ms') GROUP BY window_start, k},
		$options, output_mode => q{'append'}, sources => q{ARRAY[streaming.source('timed', 'ts', '0', idle_timeout => '100 ms')]});
}

# It is not in the leader's partition.
my $key = 2;
$node->sql("INSERT INTO events VALUES ($key); INSERT INTO timed VALUES (now(), $key)");
for my $provider (@providers)
{
	$node->wait_until("sum(num_rows_removed) = 1 FROM streaming.state_operator_progress WHERE name = '${_}_$provider'") for qw(aged idle);
	is($node->sql("TABLE idle_$provider"), "$key|1", "entries that workers hold expire by themselves with $provider");
}
is($node->sql('SELECT count(*) FROM streaming.state_pieces WHERE partition = 0 AND length(data) > 60'), 0, 'and the leader held none');
drop_all();

# Lists of entries far beyond one message, with a cache that holds next to nothing.
my %through_leader = (
	windows => [ 'append', q{SELECT md5(id::text), max(payload) FROM wide, streaming.tumble(ts, '1 day') GROUP BY window_start, 1} ],
	groups => [ 'complete', q{SELECT repeat(md5((id % 1500)::text), 40) AS key, string_agg(payload || payload, '' ORDER BY id) FROM wide GROUP BY 1 ORDER BY 1 LIMIT 1400} ],
	pairs => [ 'append', 'SELECT w.id, p.id AS probe, md5(w.payload) FROM wide w JOIN probes p USING (hot)' ],
	matched => [ 'append', 'SELECT id FROM probes p WHERE EXISTS (SELECT FROM wide w WHERE w.hot = p.hot)' ],
);

$node->sql('CREATE TABLE wide (ts timestamptz, id int, hot int, payload text); CREATE TABLE probes (id int, hot int)');
for my $name (sort keys %through_leader)
{
	my ($mode, $select) = @{ $through_leader{$name} };
	my $sources = "streaming.source('wide'" . ($name eq 'windows' ? q{, 'ts', '1 hour')} : ')') . ($select =~ /probes/ ? ", streaming.source('probes')" : '');

	create($name, $select, '"partitions": 2, "state_provider": "btree"', output_mode => "'$mode'", sources => "ARRAY[$sources]");
}
$node->sql(<<~"END") for 0, 1500;
	INSERT INTO wide SELECT '2025-01-01', n, CASE WHEN n % 2 = 0 THEN n % 12 ELSE n % 200 END, repeat(md5(n::text), 40)
	FROM generate_series($_ + 1, $_ + 1500) n;
	INSERT INTO probes SELECT $_ + n, n FROM generate_series(0, 210) n;
	CALL add_events(1, 0);
	END
$node->sql(q{SELECT streaming.advance_watermark('windows', '2025-02-01')});
$node->catches_up($_, $through_leader{$_}[1], "a durable provider is called through the leader: $_") for sort keys %through_leader;
drop_all();

# The rows on their way to the leader have overflowed to a file, which is deleted as the leader exits.
$node->sql(q{INSERT INTO wide (payload) SELECT rpad(n::text, 1000) FROM generate_series(1, 20000) n});
create('heavy', q{SELECT length(string_agg(payload, '')) FROM wide}, '"partitions": 2, "state_provider": "memory", "max_state_bytes": "8MB"');
like($node->error_of(q{SELECT streaming.process_all_available('heavy')}), qr/53400/, 'a query that outgrows its limit in a shared batch fails');
$node->wait_until(q{count(*) = 0 FROM pg_stat_activity WHERE backend_type LIKE 'streaming%worker'});

$node->finish;
done_testing();
