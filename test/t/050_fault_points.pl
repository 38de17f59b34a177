# A worker that fails, exits or crashes at any step of a batch loses nothing and doubles nothing.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my @points = $node->fault_points or plan skip_all => 'the build has no fault points';
my $db = $node->connection;

# Its sink would show a repeated row, and its state a lost one.
my $select = 'SELECT window_end, count(*), sum(n) FROM events, streaming.tumble(ts, \'2 seconds\') GROUP BY 1';
my $closed = "SELECT * FROM ($select) w WHERE window_end <= (SELECT max(ts) FROM events)";
my $status = "FROM streaming.queries WHERE name = 'windows'";
my $add_rows = 'INSERT INTO events SELECT to_timestamp(n), n FROM (SELECT count(*) FROM events) e, generate_series(count + 1, count + 3) n';

# Brings the worker to the point, and waits until it has struck.
sub strike
{
	my ($point, $action) = @_;
	my $worker = $db->query("SELECT pid $status");
	my $writer = $node->connection;

	$node->arm($point, $action);
	$writer->attempt($add_rows);
	$writer->attempt("SELECT pg_terminate_backend($worker)") if $point =~ /^recovery/;
	Connection::poll($point, sub { !-e $node->fault_file($point) });
	$db->wait_until_lost if $action eq 'crash';
	return;
}

sub is_exact
{
	my ($label) = @_;

	$db->wait_until("state = 'active' AND total_input_rows = (SELECT count(*) FROM events) $status");
	$db->query("SELECT streaming.process_all_available('windows')");
	return is(
		$db->query("TABLE windows ORDER BY 1; SELECT total_input_rows, total_late_rows $status"),
		$db->query("$closed ORDER BY 1; SELECT count(*), 0 FROM events"), $label);
}

$db->query('CREATE TABLE events (ts timestamptz, n int)');
$node->create_query('windows', $select,
	sources => "ARRAY[streaming.source('events', 'ts', '0')]",
	output_mode => "'append'",
	options => q{'{"retain_batches": 1}'});
$db->query($add_rows);
is_exact('without a fault');

for my $point (@points)
{
	for my $action (qw(53100 exit crash))
	{
		strike($point, $action);
		is_exact("the query resumes by itself after $action at $point");
	}

	strike($point, '22012');
	$db->wait_until("state = 'failed' AND pid IS NULL $status");
	is($db->query("SELECT error_sqlstate, error_message $status"), "22012|fault at $point", "a lasting error at $point fails it");
	$db->query("SELECT streaming.start_query('windows')");
	is_exact('and a start resumes it');
}

is( $db->query(
		q{SELECT (SELECT count(*) FROM streaming.offset_log), (SELECT count(*) FROM streaming.commit_log),
				 (SELECT count(*) < 30 FROM streaming.state_pieces)}),
	'1|1|t',
	'cleanups that were cut short leave nothing behind');
$db->wait_until('count(*) = 0 FROM streaming.change_log_1');

subtest 'a disk that stays full' => sub {
	my $offset = -s $node->logfile;
	my $tries = 5;

	$node->arm('after_sink', '53100', repeat => 1);
	$db->query($add_rows);
	$db->wait_until("state = 'retrying' AND error_sqlstate = '53100' $status");

	# Commits must not cut a pause short.
	Connection::poll(
		"$tries tries",
		sub {
			$db->query($add_rows);
			slurp_file($node->logfile, $offset) =~ /(?:ERROR:  fault at after_sink.*?){$tries}/s;
		});

	# Only a lower bound, which a slow machine cannot break: pauses start at 75 ms or more, and double.
	my @times = slurp_file($node->logfile, $offset) =~ /^(\S+ \S+) .*ERROR:  fault at after_sink/mg;
	for my $try (1 .. $tries - 1)
	{
		cmp_ok($db->query("SELECT extract(epoch FROM timestamp '$times[$try]' - timestamp '$times[$try - 1]')"),
			'>=', 0.07 * 2**($try - 1), "retry $try backs off");
	}

	$node->disarm('after_sink');
	is_exact('with room again, the query resumes by itself');
};

$node->finish;
done_testing();
