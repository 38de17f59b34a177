# Queries on Citus whose coordinator has shards too, under odd names and settings, and among other roles' queries.
use strict;
use warnings;

use CitusCluster;
use Connection;
use Test::More;

CitusCluster::skip_all_without_citus();

my $cluster = CitusCluster->launch(workers => 1, conf => "citus.recover_2pc_interval = -1\nautovacuum = off");
my $coordinator = $cluster->coordinator;
my ($worker) = $cluster->workers;

$coordinator->sql(sprintf "SELECT citus_set_node_property('%s', %d, 'shouldhaveshards', true)", $coordinator->host, $coordinator->port);
$coordinator->sql(<<~'END');
	CREATE ROLE app LOGIN;
	GRANT CREATE ON SCHEMA public TO app;
	GRANT USAGE ON SCHEMA streaming TO app;
	CREATE TYPE visit AS (day date, stay interval, share float8);
	CREATE TYPE mood AS ENUM ('low', 'high');
	CREATE TABLE clicks (user_id int NOT NULL, page text, mood mood, amount float8);
	CREATE TABLE lone (user_id int NOT NULL, page text);
	SELECT create_distributed_table('clicks', 'user_id'), create_distributed_table('lone', 'user_id', shard_count => 1);
	END

sub add_clicks
{
	return $coordinator->sql(<<~'END');
		INSERT INTO clicks SELECT i % 13, 'a\"''%' || i % 3, (enum_range(NULL::mood))[i % 3], i / 4.0 FROM generate_series(1, 40) i;
		INSERT INTO lone SELECT i % 5, 'page ' || i % 3 FROM generate_series(1, 10) i;
		END
}

sub creation
{
	my ($name, $select, $arguments) = @_;

	return "SELECT streaming.citus_create_query('$name', \$query\$$select\$query\$" . ($arguments ? ", $arguments)" : ')');
}

add_clicks();

my $retracting = q{sources => ARRAY[streaming.source('clicks', changes => 'retract')]};

for my $case (
	[ 'by_user', 'SELECT user_id, count(*) FROM clicks GROUP BY 1' ],
	[ 'by_mood', 'SELECT mood, count(*) FROM clicks GROUP BY 1' ],
	[ 'kept_moods', 'SELECT mood, page FROM clicks', $retracting ],
	[ 'aliases', 'SELECT page AS b, mood AS g, amount AS p, 1 AS batch, 2 AS "%s $1" FROM clicks', $retracting ],
	[ 'one_shard', 'SELECT user_id, count(*) FROM lone GROUP BY 1' ],
	[ 'one_merged', 'SELECT page, count(*) FROM lone GROUP BY 1' ],
	[ 'uneven', 'SELECT page, count(*) FROM (SELECT page FROM lone UNION ALL SELECT page FROM clicks) u GROUP BY 1', q{ARRAY[streaming.source('lone'), streaming.source('clicks')]} ],
	[ 'visits', q{SELECT ROW(date '2024-02-01' + user_id, make_interval(days => -1, secs => -amount), amount / 7)::visit FROM clicks}, undef,
		q{SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = 0;} ],
	[ 'escaped', q{SELECT page || E'\\\\"' AS "The page", count(*) FROM clicks GROUP BY 1}, undef, 'SET standard_conforming_strings = off; SET escape_string_warning = off;' ])
{
	my ($name, $select, $arguments, $before) = @$case;

	is($coordinator->error_of(($before // '') . creation($name, $select, $arguments)), '', "$name is created") or next;
	$coordinator->call('citus_process_all_available', $name);
	add_clicks();
	$coordinator->sql('DELETE FROM clicks WHERE user_id IN (1, 3)') if ($arguments // '') eq $retracting;
	$cluster->catches_up($name, $select);
	$coordinator->sql("SELECT streaming.citus_drop_query('$name', drop_sink => true)");
}

like($coordinator->error_of(creation('bare', 'SELECT FROM clicks')), qr/0A000: .*no column/s, 'rows without columns are refused');

subtest "a sink's shard is split while a batch waits for another" => sub {
	my $select = 'SELECT user_id, page FROM clicks';
	my $holder = $worker->connection;

	$coordinator->sql(q{CREATE TABLE apart (user_id int, page text); SELECT create_distributed_table('apart', 'user_id', colocate_with => 'none')});
	$coordinator->sql(creation('apart', $select, q{sink => 'apart'}));
	$coordinator->call('citus_process_all_available', 'apart');

	my $held = $cluster->shard_on('apart', $worker);

	$holder->query("BEGIN; SELECT lock_shard_metadata(7, ARRAY[$held])");
	add_clicks();
	$worker->wait_until(q{EXISTS (SELECT FROM pg_locks WHERE locktype = 'advisory' AND NOT granted)});
	$coordinator->sql(<<~"END");
		SELECT shardid, shardminvalue::int + 1000 AS point, nodeid
		FROM pg_dist_shard JOIN pg_dist_placement USING (shardid) JOIN pg_dist_node USING (groupid)
		WHERE logicalrelid = 'apart'::regclass AND groupid <> 0 AND shardid <> $held \\gset
		SELECT citus_split_shard_by_split_points(:shardid, ARRAY[:'point'], ARRAY[:nodeid, :nodeid], 'block_writes')
		END
	$holder->disconnect;
	$cluster->catches_up('apart', $select);
	$coordinator->call('citus_drop_query', 'apart');
};

subtest 'a record reaches no query but its own merge' => sub {
	$coordinator->sql(q{CREATE TABLE plain (n int); GRANT ALL ON lone TO app; SELECT streaming.create_query('mine', 'TABLE plain')});
	$coordinator->sql(<<~'END');
		SET ROLE app;
		SELECT streaming.create_query('mine@shards', 'TABLE lone', sink => 'theirs', start => false,
			options => '{"shards": "fixed", "cluster": {"format": 1, "name": "mine", "nodes": [0], "tables": ["x"]}}');
		RESET ROLE;
		SELECT streaming.citus_drop_query('mine', drop_sink => true);
		END
	is($coordinator->sql(q{SELECT count(*), to_regclass('mine') FROM streaming.queries WHERE name = 'mine'}), '1|mine', 'it stays, with its sink');
};

subtest 'a batch that wrote to another node outlasts a crash, whatever synchronous_commit says' => sub {
	$coordinator->sql(<<~'END');
		CREATE TABLE copied (n int);
		SELECT create_distributed_table('copied', 'n');
		CREATE TABLE numbers AS SELECT generate_series(1, 40) AS n;
		ALTER SYSTEM SET synchronous_commit = off;
		ALTER SYSTEM SET wal_writer_delay = '10s';
		END
	$coordinator->restart;
	$coordinator->sql(q{SET synchronous_commit = on; SELECT streaming.create_query('copied', 'TABLE numbers', sink => 'copied', start => false)});
	my $walwriter = $coordinator->sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'walwriter'});

	kill 'STOP', $walwriter;
	$coordinator->sql(q{SET synchronous_commit = on; SELECT streaming.start_query('copied')});
	$worker->wait_until('count(*) = 40 FROM copied');
	kill 'KILL', $walwriter;
	Connection::poll('the crash', sub { PostgreSQL::Test::Utils::slurp_file($coordinator->logfile) =~ /terminated by signal 9.*ready to accept/s });
	$coordinator->wait_until('true');
	$coordinator->call('process_all_available', 'copied');
	is($coordinator->sql('SELECT count(*) FROM copied'), 40, 'its rows are there once');
};

subtest "a query's search_path does not reach what a table's owner runs" => sub {
	$coordinator->sql(<<~'END');
		CREATE FUNCTION stamp() RETURNS int LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN abs(1); END';
		CREATE FUNCTION restamp() RETURNS int LANGUAGE sql AS 'SELECT stamp()';
		CREATE DOMAIN tally AS int NOT NULL;
		CREATE TABLE tallies (id int, n tally DEFAULT stamp(), m int DEFAULT restamp(), serial bigint GENERATED ALWAYS AS IDENTITY, twice int GENERATED ALWAYS AS (2 * n) STORED);
		SELECT create_distributed_table('tallies', 'id');
		INSERT INTO tallies SELECT generate_series(1, 10), 0, 0;
		GRANT SELECT, UPDATE ON tallies TO app;
		SET ROLE app;
		CREATE FUNCTION public.abs(int) RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$BEGIN RAISE 'called by %', current_user; END$$;
		CREATE TABLE events AS SELECT 1 AS n;
		SET search_path = public, pg_catalog;
		SELECT streaming.create_query('tally', 'TABLE events', options => '{"foreach_batch": "UPDATE tallies SET n = n + 1"}');
		END
	is($coordinator->error_of(q{SELECT streaming.process_all_available('tally')}), '', 'the batch commits');
	is($coordinator->sql('SELECT sum(n) FROM tallies'), 10, 'once');
};

$cluster->finish;
done_testing();
