# The sinks and fingerprints of maintained queries, through a dump, and beside another writer.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('retract_sink');
my %selects = (
	odd => q{SELECT doc, pair, ARRAY[doc] AS docs, x - 'Infinity' AS nan, mood FROM t},
	filtered => <<~'END',
		SELECT id % 3 AS rest, (pair).n, tag || 1 AS tag, twice(k), CASE k WHEN 1 THEN 1.5 ELSE k END AS c, k::numeric(5, 1) / 2 AS half
		FROM t WHERE tag IN ('a', 'b') AND (k BETWEEN -1 AND 5 OR k IN (id, 2, 3)) AND mood <> 'wild' AND (id, k) > (1, 1.5)
		  AND '2020-01-01'::date + k < '2021-01-01 00:00+02'::timestamptz AND ARRAY[k] <@ '{0,1,2,3}' AND tag LIKE '_' COLLATE "C"
		END
	joined => q{SELECT k, label, count(*) FILTER (WHERE id > 3) FROM t LEFT JOIN u USING (k) GROUP BY ROLLUP (k, label) HAVING min(id) > 0},
	nested => <<~'END',
		WITH w AS (SELECT k, max(id) AS id FROM t GROUP BY k)
		SELECT id, to_jsonb(u) AS whole, (SELECT count(*) FROM t WHERE t.k = w.k) AS n FROM w FULL JOIN u USING (k) WHERE k IN (SELECT k FROM t)
		END
	ranked => q{SELECT id, sum(k) OVER (PARTITION BY tag ORDER BY id ROWS 1 PRECEDING) FROM t UNION SELECT k, 1 FROM u ORDER BY 1 DESC, 2 LIMIT 30});

sub agrees
{
	my ($when) = @_;

	for my $name (sort keys %selects)
	{
		my $columns = $node->sql(
			"SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = '${name}_batch'::regclass");

		$node->call('process_all_available', $name);
		$node->same_rows("SELECT ROW($columns)::text FROM $name", "SELECT ROW($columns)::text FROM ${name}_batch", "$name: $when");
	}
	return;
}

$node->sql(<<~'END');
	CREATE TYPE mood AS ENUM ('calm', 'wild');
	CREATE TABLE pair (gone int, n int, doc json);
	ALTER TABLE pair DROP gone;
	INSERT INTO pair SELECT n, '{"a": 1}' FROM generate_series(1, 40) n;
	CREATE FUNCTION twice(n int, factor int DEFAULT 2) RETURNS int LANGUAGE sql IMMUTABLE RETURN factor * n;
	CREATE TABLE t (gone int, id int, k int, tag varchar(3), x float8, doc json, pair pair, mood mood);
	ALTER TABLE t DROP gone;
	INSERT INTO t SELECT n, n % 4, 'a', 'Infinity', doc, pair, 'calm' FROM pair;
	CREATE TABLE u AS SELECT n AS k, 'label ' || n AS label FROM generate_series(1, 2) n;
	END
$node->sql("CREATE VIEW ${_}_batch AS $selects{$_}; SELECT streaming.materialize('$_', \$\$$selects{$_}\$\$)") for sort keys %selects;
agrees('filled');

# The batch waits for the lock, and then finds the row's new version.
$node->sql('ALTER TABLE filtered ADD note text');

my $other = $node->connection;

$other->query('BEGIN; UPDATE odd SET doc = doc; UPDATE filtered SET note = 1');
$node->sql('DELETE FROM t WHERE id % 5 = 0');
$node->wait_until(q{count(*) = 2 FROM pg_stat_activity WHERE wait_event = 'transactionid'});
$other->query('COMMIT');
agrees('after waiting for another writer');

my $dump = $node->basedir . '/dump.sql';

$node->command_ok([ 'pg_dump', '--no-sync', "--file=$dump", $node->connstr($node->database) ], 'dump');
$node->call('stop_query', sort keys %selects);
$node->sql('CREATE DATABASE restored');
$node->command_ok([ 'psql', '-Xq', '--set=ON_ERROR_STOP=1', "--file=$dump", $node->connstr('restored') ], 'restore');
$node->database('restored');
$node->call('start_query', sort keys %selects);
$node->call('stop_query', sort keys %selects);
$node->sql('DELETE FROM t WHERE id % 3 = 0; UPDATE t SET k = 1, x = 0 WHERE id < 10');
is($node->sql("SELECT count(*) FROM streaming.verify_query('$_')"), 0, "$_: verified with a backlog") for sort keys %selects;
$node->call('start_query', sort keys %selects);
agrees('after a restore');
is($node->sql("SELECT count(*) FROM streaming.verify_query('$_')"), 0, "$_: verified") for sort keys %selects;

$node->finish;
done_testing();
