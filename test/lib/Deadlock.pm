# Makes a worker the victim of a deadlock with readers that lock rows of its sink.
package Deadlock;

use strict;
use warnings;

# Takes three conditions that each select a row, in the order of the sink's key, and a function that
# makes one batch change them all.  Returns the connection of the reader that survived, still in its
# transaction.
#
# Whoever closes a cycle finds it.  So a second reader holds the worker up until the first one waits.
sub provoke
{
	my ($node, $name, $rows, $change_all) = @_;
	my ($db, $reader, $delayer) = map { $node->connection } 1 .. 3;
	my ($first, $middle, $last) = map { "SELECT FROM $name WHERE $_ FOR SHARE" } @$rows;
	my $reader_pid = $reader->query("BEGIN; SET LOCAL deadlock_timeout = '1h'; SELECT pg_backend_pid()");
	my $delayer_pid = $delayer->query('BEGIN; SELECT pg_backend_pid()');

	$reader->query($last);
	$delayer->query($middle);
	$change_all->();
	$db->wait_until("$delayer_pid = ANY (pg_blocking_pids(pid)) FROM streaming.queries WHERE name = '$name'");
	$reader->begin_query($first);
	$db->wait_until("pg_blocking_pids($reader_pid) <> '{}'");
	$delayer->query('COMMIT');
	$reader->end_query;
	return $reader;
}

1;
