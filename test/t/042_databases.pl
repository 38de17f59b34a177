# Commands on databases whose queries are running.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

# With so few slots, one that was left behind would keep a query from starting.
my $node = StreamingNode->launch('main', conf => "streaming.max_running_queries = 2\nstreaming.max_workers = 1\nallow_in_place_tablespaces = on");
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $create = <<"END";
CREATE EXTENSION streaming;
CREATE TABLE numbers AS SELECT 1 AS n;
SELECT streaming.create_query(name, '$totals') FROM unnest('{one, two}'::text[]) name;
END
my $runs = "SELECT string_agg(state || run_id, ' ' ORDER BY name) FROM streaming.queries";

sub as_admin
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub wait_as_admin
{
	my ($condition) = @_;

	$node->poll_query_until('postgres', "SELECT $condition") or die "timed out waiting for: $condition\n";
	return;
}

# No call wakes the queries here.
sub still_run
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql('INSERT INTO numbers SELECT max(n) + 1 FROM numbers');
	$node->wait_until('bool_and(total_input_rows = (SELECT count(*) FROM numbers)) FROM streaming.queries');
	return $node->same_rows('TABLE one UNION ALL TABLE two', "($totals) UNION ALL ($totals)", $label);
}

$node->new_database('shop');
$node->sql($create);
still_run('two queries share a process');

subtest 'renaming, moving and copying' => sub {
	my $before = $node->sql($runs);
	my $offset = -s $node->logfile;

	as_admin('ALTER DATABASE shop RENAME TO store');
	$node->database('store');
	still_run('queries go on after RENAME');
	as_admin('BEGIN; ALTER DATABASE store RENAME TO undone; ROLLBACK');
	still_run('and after its rollback');
	as_admin("CREATE TABLESPACE elsewhere LOCATION ''; ALTER DATABASE store SET TABLESPACE elsewhere");
	still_run('and after SET TABLESPACE');
	$node->sql('CREATE DATABASE clone TEMPLATE store');
	still_run('and after CREATE DATABASE');
	is($node->sql($runs), $before, 'all in the same run');
	unlike(slurp_file($node->logfile, $offset), qr/ERROR|FATAL|streaming query/, 'with nothing in the log');

	like($node->error_of('CREATE DATABASE clone TEMPLATE store'), qr/42P04/, 'a command can fail');
	still_run('and they go on then too');
};

subtest 'a role that may not run the command' => sub {
	my $workers = "SELECT string_agg(pid::text, ' ') FROM pg_stat_activity WHERE backend_type = 'streaming worker'";

	as_admin('CREATE ROLE stranger CREATEDB');
	$node->wait_until("count(*) = 2 FROM streaming.queries WHERE status_message LIKE 'Waiting for data%'");
	my $pid = as_admin($workers);

	$node->database('postgres');
	like($node->error_of("SET ROLE stranger; $_"), qr/42501/, "is refused $_")
	  for 'DROP DATABASE store', 'ALTER DATABASE store RENAME TO mine', 'CREATE DATABASE mine TEMPLATE store',
	  'ALTER DATABASE store SET TABLESPACE pg_default';
	is(as_admin($workers), $pid, 'and disturbs no worker');
	$node->database('store');
};

subtest 'a database that takes no connections' => sub {
	my $session = $node->session;
	my $closed = "Waiting for the database to allow connections";

	as_admin('ALTER DATABASE store ALLOW_CONNECTIONS false');
	$session->query_safe("SELECT streaming.start_query('one'), streaming.start_query('two')");
	is($session->query_safe('SELECT DISTINCT status_message FROM streaming.queries'), $closed, 'has no new workers');
	like($session->query_until(qr/outcome \w{5}/, "\\set ON_ERROR_STOP off\nSELECT streaming.process_all_available('one');\n\\echo outcome :SQLSTATE\n"),
		qr/55000/, 'and nobody waits for one');
	$session->quit;
	as_admin('ALTER DATABASE store ALLOW_CONNECTIONS true');
	still_run('its queries resume when it does');

	as_admin('ALTER DATABASE store ALLOW_CONNECTIONS false');
	$node->restart;
	wait_as_admin("count(*) = 1 FROM pg_stat_activity WHERE backend_type = 'streaming launcher' AND wait_event_type = 'Extension'");
	as_admin("UPDATE pg_database SET datallowconn = true WHERE datname = 'store'");
	still_run('also if it took none when the server started');
	is($node->safe_psql('clone', 'SELECT DISTINCT state, pid FROM streaming.queries'), 'stopped|', 'a clone runs nothing');
};

subtest 'dropping' => sub {
	$node->sql(<<~'END');
		CREATE FUNCTION stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NULL; END';
		CREATE TRIGGER stall AFTER INSERT OR UPDATE ON one EXECUTE FUNCTION stall();
		INSERT INTO numbers VALUES (1);
		END
	wait_as_admin("count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
	as_admin('DROP DATABASE store');
	is(as_admin("SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'streaming worker'"), 0, 'cuts a batch short');

	$node->database('clone');
	$node->call('start_query', qw(one two));
	still_run('and frees the slots for the queries of a clone');

	$node->sql('SET client_min_messages = warning; DROP EXTENSION streaming CASCADE');
	$node->database('template1');
	$node->sql($create);
	still_run('so does DROP EXTENSION');
};

subtest 'queries in template1' => sub {
	as_admin('CREATE DATABASE plain');
	still_run('do not get in the way of CREATE DATABASE');
	is($node->safe_psql('plain', 'SELECT DISTINCT state FROM streaming.queries'), 'stopped', 'and are stopped in the new one');
};

$node->finish;
done_testing();
