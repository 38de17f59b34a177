# Wherever rows may have passed capture by, the query fails until it is reset.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my $select = 'SELECT k, count(*) FROM events GROUP BY k';
my $gap = qr/55000: streaming query "\w+" has a gap.*alter_query\('\w+', reset => true\)/s;
my $insert = 'INSERT INTO events VALUES (1), (2);';

sub unguarded
{
	my ($sql) = @_;
	my $switch = sub {
		my ($how) = @_;
		return "SELECT format('ALTER EVENT TRIGGER %I $how', evtname) FROM pg_event_trigger \\gexec\n";
	};

	return $switch->('DISABLE') . "$sql\n" . $switch->('ENABLE ALWAYS');
}

# Commands can name the capture's trigger and log.
sub run
{
	my ($sql) = @_;

	return $node->sql("SELECT 'streaming_capture_' || capture AS trigger, change_log AS log, chunk_ids AS ids"
		  . " FROM streaming.captured_tables \\gset\n$sql");
}

sub reset_query
{
	my ($name) = @_;

	return $node->sql("SELECT streaming.alter_query('$name', reset => true); SELECT streaming.start_query('$name'); $insert");
}

# One query runs, and the other is stopped from before the gap until after the first one's reset.
sub check_gap
{
	my ($label, $open) = @_;

	$node->sql("SELECT streaming.stop_query('paused'); $insert");
	ref $open ? $open->() : run($open);
	like($node->error_of("SELECT streaming.process_all_available('running')"), $gap, "$label: a running query fails");
	like($node->error_of_start('running'), $gap, "$label: and does so again");
	reset_query('running');
	like($node->error_of_start('paused'), $gap, "$label: the other's reset does not hide it from a stopped one");
	reset_query('paused');
	$node->catches_up($_, $select, "$label: $_ is right after its reset") for qw(running paused);
	return;
}

$node->sql(<<"END");
CREATE TABLE events (k int) PARTITION BY LIST (k);
CREATE TABLE events_rest PARTITION OF events DEFAULT;
SELECT streaming.create_query(name, '$select') FROM unnest('{running, paused}'::text[]) name;
CREATE TABLE events_1 PARTITION OF events FOR VALUES IN (1);
END

my %gaps = (
	'disabled, then enabled under the guard' =>
	  unguarded("ALTER TABLE events DISABLE TRIGGER ALL; $insert") . 'ALTER TABLE events ENABLE TRIGGER ALL',
	'off and on again in a later partition' => unguarded(
		"BEGIN; ALTER TABLE events_1 DISABLE TRIGGER :trigger; $insert ALTER TABLE events_1 ENABLE ALWAYS TRIGGER :trigger; COMMIT;"),
	'dropped' => unguarded("DROP TRIGGER :trigger ON events; $insert"),
	'off and on again in the catalog' => "UPDATE pg_trigger SET tgenabled = 'D' WHERE tgname = :'trigger';\n\\c\n"
	  . "$insert UPDATE pg_trigger SET tgenabled = 'A' WHERE tgname = :'trigger'",
	'hidden in pg_class' => "UPDATE pg_class SET relhastriggers = false WHERE relname = 'events_1'; $insert",
	'log truncated' => "TRUNCATE :log RESTART IDENTITY; $insert",
	'chunks deleted' => 'DELETE FROM :log');
check_gap($_, $gaps{$_}) for sort keys %gaps;

check_gap(
	'single-user mode',
	sub {
		my $commands = "ALTER TABLE events DISABLE TRIGGER ALL\n$insert\nALTER TABLE events ENABLE TRIGGER ALL\n";

		$node->stop;
		IPC::Run::run([ 'postgres', '--single', '-D', $node->data_dir, 'postgres' ], '<', \$commands, '>&', \my $output)
		  or BAIL_OUT('single-user mode failed');
		$node->start;
	});

# Writers go on without a log.  A worker may miss it before it looks for gaps.
for my $ruin ('DROP TABLE :log CASCADE', 'ALTER TABLE :log NOT OF; ALTER TABLE :log ADD more int NOT NULL DEFAULT 0')
{
	run(unguarded("$ruin; $insert"));
	like($node->error_of("SELECT streaming.process_all_available('running')"), qr/change log/, "a query fails after $ruin");
	reset_query($_) for qw(running paused);
	$node->catches_up($_, $select, "and a reset of $_ makes the log anew") for qw(running paused);
}

# None of this leaves a gap.
run(<<"END" . unguarded('CREATE TABLE events_3 PARTITION OF events FOR VALUES IN (3); INSERT INTO events VALUES (3);'));
BEGIN; ALTER TABLE events DISABLE TRIGGER ALL; $insert ALTER TABLE events_1 ENABLE TRIGGER ALL; COMMIT;
ALTER TABLE events ENABLE TRIGGER :trigger;
ALTER TABLE events DETACH PARTITION events_1;
ALTER TABLE events ATTACH PARTITION events_1 FOR VALUES IN (1);
VACUUM (FREEZE, FULL) pg_trigger;
END
$node->sql(unguarded("BEGIN; ALTER TABLE events DISABLE TRIGGER ALL; $insert ROLLBACK;"));
$node->catches_up('running', $select, 'DDL that hides no row is no gap');

run(unguarded("ALTER TABLE events_3 DISABLE TRIGGER :trigger;"));
$node->wait_for_status('running', "state = 'failed' AND error_hint LIKE '%reset => true%'");
$node->create_query('newcomer', $select);
$node->sql('INSERT INTO events VALUES (3)');
$node->catches_up('newcomer', $select, 'a new query puts the trigger right for itself');
like($node->error_of_start('running'), $gap, 'but not for the others');

$node->finish;
done_testing();
