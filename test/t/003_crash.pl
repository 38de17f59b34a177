# Workers and servers that end abruptly under load lose nothing and double nothing.
use strict;
use warnings;

use IPC::Run;
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $writers = 3;
my $node = StreamingNode->launch('main');
my %select = (
	copied => 'SELECT id, key, amount * 2 AS doubled FROM events WHERE amount % 7 <> 0',
	keyed => 'SELECT key, count(*), sum(amount), avg(amount), max(id) FROM events GROUP BY key',
	windowed => q{
		SELECT window_end, key, count(*), sum(amount)
		FROM events, streaming.tumble(ts, '5 seconds') GROUP BY window_end, key});
my @queries = sort keys %select;
my $closed_windows = "SELECT * FROM ($select{windowed}) w WHERE window_end <= (SELECT max(ts) - interval '3 seconds' FROM events)";

$node->sql(<<"END");
CREATE TABLE events (id bigserial, ts timestamptz, key text, amount int);
CREATE TABLE clocks AS SELECT writer, 0 AS tick FROM generate_series(0, $writers - 1) writer;
END
$node->create_query('copied', $select{copied}, output_mode => "'append'");
$node->create_query('keyed', $select{keyed}, output_mode => "'update'", options => q{'{"retain_batches": 3}'});
$node->create_query('windowed', $select{windowed},
	output_mode => "'append'",
	sources => "ARRAY[streaming.source('events', event_time => 'ts', delay => '3 seconds', max_rows_per_batch => 333)]");
$node->create_query('paused', $select{keyed});
$node->call('stop_query', 'paused');

# No writer's clock gets more than a tick ahead of another's, so however they stall, no row is late.
my $script = $node->basedir . '/writer.sql';
append_to_file($script, <<'END');
\set fate random(1, 10)
BEGIN;
UPDATE clocks SET tick = (SELECT min(tick) + 1 FROM clocks) WHERE writer = :client_id RETURNING tick \gset
INSERT INTO events (ts, key, amount)
SELECT to_timestamp(:tick + random()), 'key ' || (random() * 200)::int, random() * 1000 FROM generate_series(1, 20);
\if :fate = 1
ROLLBACK;
\else
COMMIT;
\endif
END

# Calls the function once every query has run several batches under load.
sub under_load
{
	my ($disturb) = @_;
	my $pgbench = IPC::Run::start(
		[
			'pgbench', '--no-vacuum', "--client=$writers", '--rate=500',
			"--time=$PostgreSQL::Test::Utils::timeout_default", "--file=$script",
			$node->connstr('postgres') . ' application_name=pgbench'
		],
		'>&', \my $output);

	$node->wait_for_status($_, 'last_batch_id > ' . $node->status($_, 'coalesce(last_batch_id, 0) + 5')) for @queries;
	$disturb->();
	$pgbench->kill_kill;
	$node->wait_until("count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'");
	return;
}

sub check_results
{
	my ($event) = @_;

	$node->wait_for_status($_, "state = 'active'") for @queries;
	$node->catches_up($_, $select{$_}, "$_ is exact after $event") for qw(copied keyed);
	$node->catches_up('windowed', $closed_windows, "windowed is exact after $event");
	return;
}

sub kill_worker
{
	my ($name) = @_;
	my $offset = -s $node->logfile;
	my $pid = $node->status($name, 'pid') or die "$name has no worker\n";

	kill 'KILL', $pid or die "could not kill the worker of $name: $!\n";
	$node->wait_for_log(qr/terminated by signal 9.*ready to accept connections/s, $offset);
	return;
}

sub terminate_workers
{
	for my $name (@queries)
	{
		my ($pid, $run_id) = split /\|/, $node->status($name, 'pid, run_id');

		$node->sql("SELECT pg_terminate_backend($pid)");
		$node->wait_for_status($name, "state = 'active' AND pid <> $pid AND run_id <> '$run_id'");
	}
	return;
}

my $all_ids = 'SELECT name, id FROM streaming.queries ORDER BY name';
my $ids = $node->sql($all_ids);

for my $name (@queries)
{
	# The second kill follows a recovery that no caller has waited for.
	under_load(sub { kill_worker($name) }) for 1 .. 2;
	check_results("kill -9 of $name");
}

under_load(\&terminate_workers);
check_results('pg_terminate_backend');

under_load(
	sub {
		my $launcher = "FROM pg_stat_activity WHERE backend_type = 'streaming launcher'";
		my $pid = $node->sql("SELECT pid $launcher");

		$node->sql("SELECT pg_terminate_backend($pid)");
		$node->wait_until("pid <> $pid $launcher");
	});
check_results('the loss of the launcher');

for my $mode (qw(immediate fast))
{
	under_load(sub { $node->stop($mode); $node->start });
	check_results("a stop in $mode mode");
}

my $rows = $node->sql('SELECT count(*) FROM events');
is($node->status($_, 'total_input_rows, total_late_rows'), "$rows|0", "$_ counted each row once") for @queries;
is($node->sql($all_ids), $ids, 'ids outlive restarts');

is($node->status('paused', 'state, pid, lag_rows'), "stopped||$rows", 'a stopped query stays stopped, and keeps its backlog');
$node->call('start_query', 'paused');
$node->catches_up('paused', $select{keyed}, 'it catches up when started');

# The worker copies a large table's history, and reads it in batches that can be resumed.
$node->sql('CREATE TABLE archive AS SELECT generate_series(1, 400000) AS n');
my $archived = 'SELECT n % 1000 AS key, count(*), sum(n) FROM archive GROUP BY 1';
$node->create_query('archived', $archived,
	sources => "ARRAY[streaming.source('archive', max_rows_per_batch => 30001)]",
	trigger => "'365 days'");
$node->sql('INSERT INTO archive VALUES (0)');
$node->wait_for_status('archived', 'pid IS NOT NULL');
kill_worker('archived');
$node->wait_for_status('archived', "state = 'active' AND total_input_rows > 0");
$node->sql('INSERT INTO archive VALUES (0)');
cmp_ok($node->status('archived', 'total_input_rows'), '<', 400_000, 'the history is partly read');
kill_worker('archived');
$node->catches_up('archived', $archived, 'kill -9 within the history loses and doubles nothing');

$node->finish;
done_testing();
