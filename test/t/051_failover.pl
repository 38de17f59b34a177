# A promoted standby, and a server recovered to a point in time, go on from whatever they were left with.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $primary = StreamingNode->launch('primary',
	allows_streaming => 1,
	extra => ['--wal-segsize=1'],
	conf => "max_prepared_transactions = 3\nwal_keep_size = 64MB");
my @points = $primary->fault_points or plan skip_all => 'the build has no fault points';
my %select = (
	copied => 'TABLE numbers',
	totals => 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1',
	slow => 'SELECT DISTINCT n FROM numbers');
my $db = $primary->connection;
my $added = 0;

# More than a chunk.
sub add_rows
{
	my $first = $added + 1;

	$added += 1500;
	return "INSERT INTO numbers SELECT generate_series($first, $added)";
}

sub resumes
{
	my ($node, $event) = @_;
	my $connection = $node->connection;

	$connection->query(add_rows());
	$connection->wait_until(
		"bool_and(state = 'active' AND total_input_rows >= (SELECT count(*) FROM numbers)) FROM streaming.queries");
	$node->same_rows("TABLE $_", $select{$_}, "$_ resumes by itself $event") for sort keys %select;
	return;
}

sub pause_at
{
	my ($point, $name) = @_;
	my $offset = -s $primary->logfile;

	$primary->arm($point, 'pause', query => $name);
	$db->query(add_rows());
	return $primary->wait_for_log(qr/reached fault point $point/, $offset);
}

$db->query('CREATE TABLE numbers (n int);' . add_rows());
$primary->create_query($_, $select{$_}, options => q{'{"retain_batches": 1}'}) for qw(copied totals);
$primary->create_query('slow', $select{slow}, sources => "ARRAY[streaming.source('numbers', max_rows_per_batch => 700)]");

my @copies = map { $primary->clone("copy$_") } 1 .. 3;
my $standby = $primary->clone('standby');
my @targets;

sub mark_target
{
	my ($moment) = @_;

	return push @targets, [ $moment, $db->query("SELECT pg_create_restore_point('target')") ];
}

$standby->follow($primary);

# Each of these has drawn chunk ids that are lower than those of rows that the queries then read.
my $open = $primary->connection;
$open->query('BEGIN;' . add_rows());
$db->query('BEGIN;' . add_rows() . "; PREPARE TRANSACTION '$_'") for qw(kept undone);
resumes($primary, 'past open and prepared writers');

pause_at('cleanup_before_commit', 'copied');
mark_target('within a cleanup');
$primary->disarm('cleanup_before_commit');

pause_at('after_offset_commit', 'slow');
mark_target('between an offset entry and its batch');

pause_at('before_commit', 'totals');
$db->query(add_rows());
mark_target('within a batch');
$db->query(add_rows());
$primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush'));

subtest 'a standby is promoted with batches half done, a backlog, and prepared writers' => sub {
	my $rows = $db->query('SELECT count(*) FROM numbers');

	# The primary goes on a little, and draws ids that the standby will draw again.
	$standby->stop;
	$primary->disarm($_) for qw(after_offset_commit before_commit);
	resumes($primary, 'on the primary');
	$primary->stop('immediate');
	$standby->start;
	is($standby->sql('SELECT count(*) FROM numbers'), $rows, 'the standby lacks the last rows');
	is($standby->status('totals', 'lag_rows'), 4500, 'it has the backlog');

	$standby->promote;
	resumes($standby, 'after the promotion');
	$standby->stop('immediate');
	$standby->start;
	resumes($standby, 'after a crash of the new primary');

	$standby->sql("COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'");
	resumes($standby, 'when the prepared writers end');
	is($standby->sql('SELECT count(*) FROM copied'), $rows + 4 * 1500, 'only the one that commits counts');

	# With them gone, every hole among the ids closes, and the log can be emptied.
	my $connection = $standby->connection;
	Connection::poll(
		'the holes to close',
		sub {
			$connection->query("INSERT INTO numbers VALUES (0); COMMIT; SELECT streaming.process_all_available('totals')");
			$connection->query("SELECT positions FROM streaming.offset_log WHERE name = 'totals'") !~ /chunks=\S*,/;
		});
	$connection->wait_until('count(*) = 0 FROM streaming.change_log_1');
	$standby->finish;
};

for my $copy (@copies)
{
	my ($moment, $lsn) = @{ shift @targets };

	$copy->recover_to($primary, $lsn);
	$copy->sql("COMMIT PREPARED 'kept'");
	resumes($copy, "after recovery to a point $moment");
	$copy->finish;
}

$primary->finish;
done_testing();
