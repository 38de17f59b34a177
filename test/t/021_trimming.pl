# Chunks that could not be deleted at once go later, without a further row.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');

$node->sql('CREATE TABLE numbers (n int)');
$node->create_query($_, 'SELECT sum(n) FROM numbers') for qw(kept dropped);

# The drop trims the log, and keeps others from that until it commits.
my $dropper = $node->session;
$dropper->query_safe("BEGIN; SELECT streaming.drop_query('dropped')");
$node->sql('INSERT INTO numbers VALUES (1)');
$node->catches_up('kept', 'SELECT 1', 'the other query does not wait for the drop');
is($node->sql('SELECT count(*) FROM streaming.change_log_1'), 1, 'the chunk stays meanwhile');

$dropper->query_safe('COMMIT');
$dropper->quit;
ok($node->poll_query_until('postgres', 'SELECT count(*) = 0 FROM streaming.change_log_1'), 'and goes afterwards');

# A run that ends after many rows leaves their chunks to a scout.
my $emptied = 'SELECT count(*) = 0 FROM streaming.change_log_1';
$node->sql("SELECT streaming.stop_query('kept')");
$node->sql("SELECT streaming.alter_query('kept', trigger => 'available_now')");

sub run_backlog
{
	$node->sql('INSERT INTO numbers SELECT 1 FROM generate_series(1, 150000)');
	$node->sql("SELECT streaming.start_query('kept')");
	$node->sql("SELECT streaming.await_termination('kept')");
	return;
}

run_backlog();
ok($node->poll_query_until('postgres', $emptied), 'a backlog goes after the run that read it');

my $log_holder = $node->session;
$node->create_query('other', 'SELECT count(*) FROM numbers');
$log_holder->query_safe("BEGIN; SELECT streaming.drop_query('other', drop_sink => true)");
run_backlog();
is($node->sql($emptied), 'f', 'the run does not wait for the trimming');
$log_holder->query_safe('COMMIT');
$log_holder->quit;
ok($node->poll_query_until('postgres', $emptied), 'which is done once the drop has committed');
is($node->sql('SELECT * FROM kept'), 300_001, 'no row was lost');

# A new launcher sends a scout to each database.
my $dump = $node->basedir . '/dump.sql';
my $commits = "xact_commit FROM pg_stat_database WHERE datname = 'half'";
$node->command_ok([ 'pg_dump', '--section=pre-data', '--section=data', '--file', $dump, 'postgres' ], 'dump without the keys');
$node->sql('CREATE DATABASE half');
$node->command_ok([ 'psql', '-Xq', '--file', $dump, 'half' ], 'restore that half');
$node->wait_until("count(*) = 0 FROM pg_stat_activity WHERE datname = 'half'");
my $before = $node->sql("SELECT $commits");
$node->sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'streaming launcher'");
$node->wait_until("$before < $commits");
$node->wait_until("count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'streaming scout'");
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/has no primary key/, 'a scout passes over a half-restored log');

# Dropping one of a table's two queries asks for a scout.
$node->sql('CREATE TABLE words (w text)');
$node->create_query($_, 'TABLE words') for qw(first second);
my $last_dropper = $node->session;
$last_dropper->query_safe("BEGIN; SELECT streaming.drop_query('kept')");
$node->sql("SELECT streaming.drop_query('first')");
$last_dropper->query_safe(
	q{DO $$ BEGIN WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted) LOOP PERFORM pg_sleep(0.002); END LOOP; END $$; COMMIT});
$last_dropper->quit;
$node->wait_until("count(*) = 0 FROM pg_stat_activity WHERE backend_type = 'streaming scout'");
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/no longer exists/, 'and over one that is dropped while it waits');

$node->finish;
done_testing();
