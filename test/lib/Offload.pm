# A primary and a subscriber that runs its queries.
package Offload;

use strict;
use warnings;

use Carp qw(croak);
use Exporter 'import';
use StreamingNode;
use Time::HiRes ();

our @EXPORT_OK = qw(launch_pair connection_to subscribe await_ready await_delivery kill_server);

sub launch_pair
{
	my $conf = <<~'END';
		wal_retrieve_retry_interval = 100ms
		wal_writer_delay = 20ms
		max_connections = 30
		max_worker_processes = 32
		max_logical_replication_workers = 8
		max_sync_workers_per_subscription = 4
		max_replication_slots = 20
		max_wal_senders = 10
		max_prepared_transactions = 2
		END

	return map { StreamingNode->launch($_, allows_streaming => 'logical', conf => $conf) } qw(primary subscriber);
}

# As an SQL literal.
sub connection_to
{
	my ($node) = @_;

	return "'" . ($node->connstr($node->database) =~ s/'/''/gr) . "'";
}

# To the publication of the same name.
sub subscribe
{
	my ($subscriber, $publisher, $name, $options) = @_;

	return $subscriber->sql("CREATE SUBSCRIPTION $name CONNECTION ${\ connection_to($publisher)} PUBLICATION $name"
		  . ($options ? " WITH ($options)" : ''));
}

sub await_ready
{
	my ($subscriber) = @_;

	return $subscriber->wait_until("bool_and(srsubstate = 'r') FROM pg_subscription_rel");
}

# Waits until all that a publisher has committed is on the subscriber.
sub await_delivery
{
	my ($publisher, $name) = @_;
	my $end = $publisher->sql('SELECT pg_current_wal_flush_lsn()');

	return $publisher->wait_until("confirmed_flush_lsn >= '$end' FROM pg_replication_slots WHERE slot_name = '$name'");
}

# Kills the postmaster, and starts it again once its children have noticed.
sub kill_server
{
	my ($node) = @_;
	my $deadline = time + $PostgreSQL::Test::Utils::timeout_default;

	$node->kill9;

	# Until somebody reaps it, it would seem to hold these.  Its children still keep a new one out, by their shared memory.
	unlink $node->data_dir . '/postmaster.pid', $node->socket_path . '.lock';
	while (!$node->start(fail_ok => 1))
	{
		croak 'could not start ' . $node->name . ' again' if time > $deadline;
		Time::HiRes::sleep(0.1);
	}
	return;
}

1;
