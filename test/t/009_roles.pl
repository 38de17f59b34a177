# A role with no special rights owns and runs a query.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $totals = 'SELECT n % 4 AS key, current_user::text AS who, sum(n) FROM public.numbers GROUP BY 1, 2';
my $expected = $totals =~ s/current_user/'analyst'/r;
my $create = "SET ROLE analyst; SELECT streaming.create_query('totals', '$totals')";

$node->sql(<<'END');
CREATE ROLE analyst; CREATE ROLE writer; CREATE ROLE stranger; CREATE ROLE watcher IN ROLE pg_monitor;
GRANT USAGE ON SCHEMA streaming TO analyst, stranger, watcher;
GRANT CREATE ON SCHEMA public TO analyst;
CREATE TABLE numbers AS SELECT generate_series(1, 10) AS n;
GRANT INSERT ON numbers TO writer;
END

for my $right (qw(SELECT TRIGGER))
{
	$node->sql("GRANT SELECT, TRIGGER ON numbers TO analyst; REVOKE $right ON numbers FROM analyst");
	like($node->error_of($create), qr/42501: .*numbers/, "create_query needs $right on the source");
}
$node->sql("GRANT TRIGGER ON numbers TO analyst; $create");

$node->sql('SET ROLE writer; INSERT INTO numbers VALUES (11)');
$node->sql("SET ROLE analyst; SELECT streaming.process_all_available('totals')");
$node->same_rows('TABLE totals', $expected, 'the query runs as its owner, and a writer needs no right of ours');
is($node->sql("SELECT tableowner FROM pg_tables WHERE tablename = 'totals'"), 'analyst', 'the sink belongs to the owner');
is($node->status('totals', 'owner'), 'analyst', 'so does the query');

for my $view (qw(queries progress source_progress state_operator_progress offset_log commit_log))
{
	is($node->sql("SET ROLE $_; SELECT DISTINCT name FROM streaming.$view"), 'totals', "$_ sees it in $view")
	  for qw(analyst watcher);
}
is($node->sql('SET ROLE stranger; SELECT count(*) FROM streaming.progress'), 0, 'another role does not');
for my $role (qw(stranger watcher))
{
	like($node->error_of("SET ROLE $role; SELECT streaming.$_('totals')"), qr/42501/, "$role may not call $_")
	  for qw(start_query stop_query drop_query);
}
like($node->error_of('DROP ROLE analyst'), qr/2BP01/, 'the owner cannot be dropped');

$node->sql('REVOKE SELECT ON numbers FROM analyst; INSERT INTO numbers VALUES (12)');
like($node->error_of("SELECT streaming.process_all_available('totals')"), qr/42501: .*numbers/, 'a revoked right fails the query');
$node->sql("GRANT SELECT ON numbers TO analyst; SET ROLE analyst; SELECT streaming.start_query('totals')");
$node->catches_up('totals', $expected, 'granted again, nothing is lost');

# The worker has checked its source, and waits for another table to finish its first plan.
$node->sql(<<'END');
SET ROLE analyst;
CREATE TABLE factors AS SELECT 2 AS factor;
SELECT streaming.create_query('doubled', 'SELECT n * factor FROM numbers, factors', ARRAY[streaming.source('numbers')], start => false);
END
my $holder = $node->session;
$holder->query_safe('BEGIN; LOCK TABLE factors');
$node->call('start_query', 'doubled');
$node->wait_until_held('doubled');
$node->sql('REVOKE TRIGGER ON numbers FROM analyst');
$holder->quit;
like($node->error_of("SELECT streaming.process_all_available('doubled')"), qr/42501: .*numbers/, 'a right that is revoked during planning is not missed');
$node->sql("GRANT TRIGGER ON numbers TO analyst; SELECT streaming.drop_query('doubled')");

$node->restart;
$node->sql('INSERT INTO numbers VALUES (13)');
$node->catches_up('totals', $expected, 'after a restart it still runs as its owner');

$node->sql("SET ROLE analyst; SELECT streaming.stop_query('totals'); SELECT streaming.drop_query('totals', drop_sink => true)");
is($node->error_of('REVOKE ALL ON numbers FROM analyst; DROP OWNED BY analyst; DROP ROLE analyst'),
	'', 'the owner drops it, and nothing then depends on the role');

$node->new_database('sessions');
$node->sql(<<'END');
CREATE EXTENSION streaming;
CREATE ROLE heir; CREATE ROLE founder;
GRANT ALL ON SCHEMA public, streaming TO founder;
SET ROLE founder;
CREATE TABLE calls AS SELECT 1 AS n;
SELECT streaming.create_query('callers', 'SELECT n, session_user::text FROM calls');
END
$node->catches_up('callers', "VALUES (1, 'founder')", 'session_user is the owner, and no superuser');
$node->sql('REASSIGN OWNED BY founder TO heir; DROP OWNED BY founder; DROP ROLE founder; GRANT USAGE ON SCHEMA public TO heir');
$node->sql('INSERT INTO calls VALUES (2)');
$node->catches_up('callers', "VALUES (1, 'founder'), (2, 'heir')", 'and follows a change of owner');

$node->new_database('generous');
$node->sql(<<'END');
CREATE TABLE secrets (n int);
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO stranger, PUBLIC;
ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO stranger;
CREATE EXTENSION streaming;
END
$node->create_query('copied', 'TABLE secrets');
is($node->sql(<<'END'), '', 'default privileges open no table, log or definition of ours');
SELECT relname FROM pg_class
WHERE relnamespace = 'streaming'::regnamespace AND (relkind IN ('r', 'S') OR relkind = 'v' AND relname ~ '\d')
  AND has_table_privilege('stranger', oid, 'SELECT, INSERT, UPDATE, DELETE')
END

$node->finish;
done_testing();
