# Servers that cannot run a query: no preload, and no free background worker.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';

sub restart_with
{
	my ($settings) = @_;

	$node->append_conf('postgresql.conf', $settings);
	return $node->restart;
}

$node->sql('CREATE TABLE numbers AS SELECT generate_series(1, 10) AS n');
$node->create_query('totals', $totals);
$node->call('process_all_available', 'totals');

subtest 'without the preload' => sub {
	restart_with("shared_preload_libraries = ''");
	like($node->error_of("SELECT streaming.$_"), qr/55000: .*HINT: .*shared_preload_libraries/s, "$_ names the setting")
	  for "create_query('other', 'TABLE numbers')", "start_query('totals')", "process_all_available('totals')";

	$node->sql('INSERT INTO numbers SELECT generate_series(11, 5000); BEGIN; INSERT INTO numbers VALUES (0); ROLLBACK');
	is($node->status('totals', 'pid, lag_rows'), '|4990', 'rows are still captured');

	restart_with("shared_preload_libraries = 'streaming'");
	$node->catches_up('totals', $totals, 'with it again, the query resumes and nothing is lost');
};

subtest 'with max_worker_processes used up' => sub {
	my $hint = qr/53400: .*HINT: .*max_worker_processes/s;

	$node->create_query('waiting', $totals, start => 'false');

	# Just the launcher.
	restart_with("max_worker_processes = 1\nmax_logical_replication_workers = 0");
	like($node->error_of("SELECT streaming.start_query('waiting')"), $hint, 'start_query names the setting');
	is($node->status('waiting', 'state'), 'stopped', 'and leaves the query stopped');

	my (undef, undef, $messages) =
	  $node->psql('postgres', "\\set VERBOSITY verbose\nSELECT streaming.create_query('extra', '$totals')");
	like($messages, qr/WARNING:  $hint/, 'create_query warns');
	$node->sql('INSERT INTO numbers VALUES (0)');
	like($node->error_of("SELECT streaming.process_all_available('extra')"), $hint, 'process_all_available does not hang');

	restart_with('max_worker_processes = 2');
	$node->call('start_query', 'waiting');
	$node->wait_until('bool_and(lag_rows = 0) FROM streaming.queries');
	$node->same_rows("TABLE $_", $totals, "one more process serves $_") for qw(totals waiting extra);
};

$node->finish;
done_testing();
