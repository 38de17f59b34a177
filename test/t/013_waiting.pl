# A caller that only waits for a query must not keep dead rows from being removed.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main', conf => 'autovacuum = off');
my $waiter = "FROM pg_stat_activity WHERE query LIKE '%await_termination%' AND pid <> pg_backend_pid()";

$node->sql('CREATE TABLE numbers AS SELECT 1 AS n');
$node->create_query('total', 'SELECT sum(n) FROM numbers');

# Returns whether the statement advertises a snapshot while it sleeps, and what it printed.
sub wait_with
{
	my ($statement) = @_;
	my $session = $node->session;

	$node->call('start_query', 'total');
	$session->query_until(qr/sent/, "\\echo sent\n$statement;\n");
	$node->wait_until("count(*) = 1 $waiter AND wait_event_type = 'Extension'");

	# It takes a snapshot for an instant at each wakeup, so one look without is enough.
	my $holds = $node->sql("SELECT backend_xmin IS NOT NULL $waiter;" x 20) !~ /f/;

	$node->call('stop_query', 'total');
	my $output = $session->query('COMMIT');
	$session->quit;
	return ($holds ? 'holds' : 'free') . " $output";
}

is(wait_with("SELECT streaming.await_termination('total')"), 'free t', 'a lone call');
is(wait_with("SELECT * FROM streaming.await_termination('total')"), 'free t', 'a lone call in FROM');
is(wait_with("DECLARE held CURSOR WITH HOLD FOR TABLE numbers; SELECT streaming.await_termination('total')"),
	'free t', 'a lone call beside a held cursor');
is(wait_with("SELECT streaming.await_termination('total'), (TABLE numbers)"), 'holds t|1', 'a statement that reads on');
is(wait_with("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT streaming.await_termination('total')"),
	'holds t', 'a transaction that may read on');

$node->finish;
done_testing();
