# A maintained query under concurrent writers shows its SELECT at one moment.
use strict;
use warnings;

use Carp qw(croak);
use IPC::Run;
use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('retract_writers', conf => 'max_prepared_transactions = 2');

# The accounts are too many for create_query to copy, so the worker does that while they are updated.
system_or_bail('pgbench', '--initialize', '--quiet', $node->connstr('postgres'));

# Each of pgbench's transactions adds one amount to all four.
my $sums = <<~'END';
	SELECT * FROM (SELECT sum(abalance) AS accounts FROM pgbench_accounts) a,
	              (SELECT sum(tbalance) AS tellers FROM pgbench_tellers) t,
	              (SELECT sum(bbalance) AS branches FROM pgbench_branches) b,
	              (SELECT coalesce(sum(delta), 0) AS history, count(*) AS transactions FROM pgbench_history) h
	END

my $report = '';
my $writers = IPC::Run::start([ 'pgbench', '--no-vacuum', '--client=8', "--time=$PostgreSQL::Test::Utils::timeout_default", $node->connstr('postgres') ],
	'>&', \$report);

$node->wait_until('count(*) > 100 FROM pgbench_history');
$node->create_query('sums', $sums, sources => <<~'END');
	ARRAY[streaming.source('pgbench_accounts', changes => 'retract'), streaming.source('pgbench_tellers', changes => 'retract'),
	      streaming.source('pgbench_branches', changes => 'retract'), streaming.source('pgbench_history')]
	END
$node->wait_until('EXISTS (TABLE sums)');

my $reader = $node->connection;
my @disagreements;

sub read_until_changed
{
	my ($times) = @_;
	my %seen;

	while (keys %seen < $times)
	{
		my $row = $reader->query('TABLE sums');

		push @disagreements, $row if $row !~ /\A(-?\d+)\|\1\|\1\|\1\|\d+\z/;
		$seen{$row} = 1;
		croak "the writers have ended: $report" if !$writers->pumpable;
		$writers->pump_nb;
	}
	return;
}

read_until_changed(100);
$node->call('stop_query', 'sums');
$node->call('start_query', 'sums');
read_until_changed(100);
is(join("\n", @disagreements), '', 'the sums agree at every read');
is($report =~ /error|abort/i ? $report : '', '', 'no writer has failed');

$writers->kill_kill;
$reader->disconnect;
$node->wait_until("NOT EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'pgbench')");
$node->catches_up('sums', $sums, 'the sums are those of the tables');

# Prepared transactions count when they commit, also after a restart and after later ones.
$node->sql(<<~'END');
	BEGIN;
	UPDATE pgbench_accounts SET abalance = abalance + 5 WHERE aid <= 2000;
	DELETE FROM pgbench_tellers WHERE tid = 1;
	PREPARE TRANSACTION 'kept';
	BEGIN;
	DELETE FROM pgbench_accounts WHERE aid BETWEEN 3000 AND 5000;
	PREPARE TRANSACTION 'undone';
	UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = 6000;
	END
$node->catches_up('sums', $sums, 'prepared transactions do not show');
$node->restart;
$node->sql("COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'");
$node->catches_up('sums', $sums, 'the one that has committed shows');

$node->finish;
done_testing();
