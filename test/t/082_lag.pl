# lag, lag_rows and backlog_bytes are right, on a standby too, and wait for no DDL.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('primary', allows_streaming => 1, conf => 'track_functions = all');
my ($db, $other) = map { $node->connection } 1 .. 2;

sub status
{
	my ($name, $columns) = @_;

	return $db->query("SELECT $columns FROM streaming.queries WHERE name = '$name'");
}

$db->query(<<~'END');
	CREATE TABLE a (n int); CREATE TABLE b (n int);
	INSERT INTO a SELECT generate_series(1, 2500);
	CREATE TABLE united (n int CONSTRAINT early CHECK (n <= 600));
	SELECT streaming.create_query('united', 'TABLE a UNION ALL TABLE b',
		ARRAY[streaming.source('a', max_rows_per_batch => 300), streaming.source('b', max_rows_per_batch => 200)],
		sink => 'united', start => false);
	CREATE UNLOGGED TABLE large (n int, filler text);
	ALTER TABLE large ALTER filler SET STORAGE PLAIN;
	INSERT INTO large SELECT n, repeat('x', 7000) FROM generate_series(1, 1100) n;
	ANALYZE large;
	SELECT streaming.create_query('pending', 'SELECT n FROM large', sink => 'pending', start => false)
	END
my $earlier = $db->query('SELECT clock_timestamp()');
$db->query('INSERT INTO b SELECT generate_series(1, 2000)');
my $later = $db->query('SELECT clock_timestamp()');
$db->query('INSERT INTO a VALUES (1)');
$other->query('BEGIN; INSERT INTO b SELECT generate_series(1, 5000)');

is(status('united', "lag_rows, now() - lag < '$earlier'"), '4501|t', 'history and committed rows of all sources wait');
is(status('pending', "lag_rows, backlog_bytes, lag > '0'"), '1100|0|t', 'a history that is not yet copied is estimated');
$other->query('ROLLBACK');

my $bytes = status('united', 'backlog_bytes');
$db->query("SELECT streaming.start_query('united')");
$db->wait_until("state = 'failed' FROM streaming.queries WHERE name = 'united'");
is(status('united', 'total_input_rows, lag_rows, backlog_bytes'), "1000|3501|$bytes", 'a failed query has split two chunks');

my $standby = $node->clone('standby');
$standby->follow($node);
my $figures = 'SELECT name, lag_rows, backlog_bytes, statement_timestamp() - lag FROM streaming.queries WHERE name = $$united$$';
is($standby->sql($figures), $db->query($figures), 'a standby shows the same');
is($standby->status('pending', 'lag_rows'), 0, 'and no rows in an unlogged table');
$standby->finish;

$db->query("ALTER TABLE united DROP CONSTRAINT early; SELECT streaming.start_query('united')");
$db->query("SELECT streaming.process_all_available('united')");
is(status('united', 'total_input_rows, lag_rows, lag, backlog_bytes'), '4501|0|00:00:00|0', 'a query that has caught up has no lag');

$db->query("SELECT streaming.stop_query('united')");
$other->query('BEGIN; INSERT INTO b VALUES (1)');
$earlier = $db->query('SELECT clock_timestamp()');
$other->query('COMMIT');
$later = $db->query('SELECT clock_timestamp()');
$db->query('INSERT INTO a VALUES (1)');
is(status('united', "statement_timestamp() - lag BETWEEN '$earlier' AND '$later'"), 't', 'lag is the age of the oldest commit');

my $all = 'SELECT name, state, lag_rows, lag IS NULL, query IS NULL FROM streaming.queries ORDER BY name';
$other->query('BEGIN; LOCK a, large');
is($db->query($all), "pending|stopped|1100|f|t\nunited|stopped|2|f|t", 'a lock on a source hides only the text');
$other->query("ROLLBACK; BEGIN; SELECT streaming.drop_query('united')");
is($db->query($all), "pending|stopped|1100|f|f\nunited|stopped||t|t", 'an uncommitted drop hides the lag of its query');
$other->query("ROLLBACK; BEGIN; SELECT streaming.alter_query('united', reset => true)");
is(status('united', 'lag_rows'), 2, 'an uncommitted reset does not');
$other->query('ROLLBACK');

my $calls = "SELECT pg_stat_get_xact_function_calls('streaming.backlog'::regproc)";
my $watcher = $node->connection;
$watcher->query('BEGIN; SELECT name, state FROM streaming.queries');
is($watcher->query($calls), '', 'no backlog is measured unless it is asked for');
$watcher->query("SELECT * FROM streaming.queries WHERE name = 'united'");
is($watcher->query($calls), 1, 'and then once');
$db->query("SET lock_timeout = '1min'; SELECT streaming.drop_query('united'); RESET lock_timeout");
$watcher->query('COMMIT');

# Every other id is a hole, and later chunks are larger.
$db->query("SELECT streaming.create_query('many', 'TABLE b', ARRAY[streaming.source('b', start_from => 'latest')], start => false)");
my $log = $db->query("SELECT change_log FROM streaming.captured_tables WHERE relation = 'b'::regclass");
$db->query("INSERT INTO $log SELECT 2 * i, 1 + i / 1000, now(), '' FROM generate_series(1, 300000) i");
is(status('many', "round(lag_rows / (SELECT sum(row_count) FROM $log)::numeric, 2)"), '1.00', 'a very long backlog is sampled');

$node->finish;
done_testing();
