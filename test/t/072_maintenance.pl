# A worker keeps no maintenance waiting for long, and makes none the victim of a deadlock.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $select = 'SELECT label, count(*) FROM events JOIN dim USING (k) WHERE pause(k) GROUP BY label';
my $insert = 'INSERT INTO events VALUES (1), (2)';

$node->sql(<<"END");
CREATE TABLE events (k int);
CREATE TABLE dim (k int, label text) PARTITION BY LIST (k);
CREATE TABLE dim_all PARTITION OF dim DEFAULT;
INSERT INTO dim VALUES (1, 'one'), (2, 'two');
CREATE TABLE naps (seconds int);
CREATE FUNCTION pause(int) RETURNS boolean LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(seconds) FROM naps; RETURN true; END';
$insert;
END
$node->create_query('counts', $select, sources => "ARRAY[streaming.source('events')]");
$node->catches_up('counts', $select, 'the query runs');

is($node->error_of('BEGIN; LOCK events, dim, counts; COMMIT; VACUUM FULL; REINDEX DATABASE CONCURRENTLY postgres'),
	'', 'an idle worker is in the way of nothing');

# Each of these would wait for as long as the row stays locked.
my $holder = $node->session;
for my $command ('ALTER TABLE events ADD more int', 'VACUUM FULL dim', 'CREATE INDEX CONCURRENTLY ON events (k)')
{
	$holder->query_safe("BEGIN;\nUPDATE counts SET count = count;\nSELECT");
	$node->sql($insert);
	$node->wait_until_held('counts');
	is($node->error_of($command), '', "a stuck worker gives way to $command");
	$holder->query_safe('ROLLBACK');
	$node->catches_up('counts', $select, 'and loses nothing');
}

# The worker's own deadlock check is long past when the cycle closes.
$holder->query_safe("SET deadlock_timeout = '1min'; BEGIN; UPDATE counts SET count = count");
$node->sql($insert);
$node->wait_until("EXISTS (SELECT FROM pg_locks WHERE waitstart < now() - interval '1.1 s')");
$holder->query_safe('ALTER TABLE dim ADD more int; COMMIT');
$node->catches_up('counts', $select, 'the worker is the one to leave a deadlock with DDL');

# A snapshot from before the rewrite would find the partition empty.
$holder->query_safe('BEGIN; ALTER TABLE dim_all SET UNLOGGED');
$node->sql($insert);
$node->wait_until_held('counts');
is($node->sql("SELECT count(*) FROM pg_locks JOIN streaming.queries USING (pid) WHERE locktype = 'relation' AND granted"),
	'0', 'a worker that waits for a partition holds no table');
$holder->query_safe('COMMIT');
$node->catches_up('counts', $select, 'and sees its rows after a rewrite');
$holder->quit;

$node->sql("INSERT INTO naps VALUES (3600); $insert");
$node->wait_until("EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep')");
is($node->error_of('DELETE FROM naps; ALTER TABLE events DROP more'), '', 'a batch that does not end gives way too');
$node->catches_up('counts', $select, 'and runs again');

SKIP:
{
	skip 'virtual columns are new in 18', 2 if $node->sql('SHOW server_version_num') < 180000;

	$node->sql('CREATE TABLE sizes (a int, b int, c int GENERATED ALWAYS AS (a + 1) VIRTUAL); INSERT INTO sizes VALUES (1, 2)');
	$node->create_query('sized', 'SELECT c FROM sizes');
	like($node->error_of('ALTER TABLE sizes ALTER c SET EXPRESSION AS (b + 1)'), qr/0A000.*"sized"/,
		'a virtual column cannot come to need one that is not captured');
	$node->sql('ALTER TABLE sizes ALTER c SET EXPRESSION AS (1 + a); INSERT INTO sizes VALUES (3, 4)');
	$node->catches_up('sized', 'SELECT c FROM sizes', 'but it can change otherwise');
}

$node->finish;
done_testing();
