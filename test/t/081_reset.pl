# A reset among writers, workers and old snapshots, and the locks that it shares with create_query.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my ($db, $other, $writer) = map { $node->connection } 1 .. 3;
my $totals = 'SELECT n % 4 AS key, count(*), sum(n) FROM numbers GROUP BY 1';
my $add_rows = 'INSERT INTO numbers SELECT generate_series(1, 100)';
my $reset = "SELECT streaming.alter_query('copied', reset => true), streaming.alter_query('totals', reset => true)";

sub both_are_right
{
	my ($label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$db->query($add_rows);
	$node->catches_up('copied', 'SELECT n FROM numbers', "$label: append");
	return $node->catches_up('totals', $totals, "$label: aggregate");
}

# Runs a script in a loop in each of some sessions, until stop_writers().
sub start_writers
{
	my ($count, $script) = @_;
	my @writers = map { $node->connection } 1 .. $count;

	$db->query('TRUNCATE stop');
	for my $number (0 .. $#writers)
	{
		$writers[$number]->begin_query(<<~"END");
			DO \$\$ BEGIN
				PERFORM pg_sleep($number * 0.4);
				WHILE NOT EXISTS (TABLE stop) LOOP $script; COMMIT; END LOOP;
			END \$\$
			END
	}
	return @writers;
}

sub stop_writers
{
	my (@writers) = @_;

	$db->query('INSERT INTO stop DEFAULT VALUES');
	return map { $_->end_query } @writers;
}

$db->query(<<~"END");
	CREATE TABLE stop ();
	CREATE TABLE numbers (n int, filler text);
	ALTER TABLE numbers ALTER filler SET STORAGE PLAIN;
	$add_rows;
	SELECT streaming.create_query('copied', 'SELECT n FROM numbers'), streaming.create_query('totals', '$totals')
	END

my $pid = $other->query('SELECT pg_backend_pid()');
$writer->query("BEGIN; $add_rows");
$other->begin_query($reset);
$db->wait_until("pg_blocking_pids($pid) <> '{}'");
$db->query($add_rows);
$writer->query("$add_rows; COMMIT");
$other->end_query;
both_are_right('a reset waits for an open writer');

$other->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM copied');
$writer->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM numbers');
both_are_right('batches run after a snapshot');
$other->query("$reset; COMMIT");
$writer->query("$add_rows; COMMIT");
both_are_right('the snapshots of the caller and of a writer are old');

my $before = $db->query('SELECT count(*) FROM copied');
$other->query("BEGIN; $reset");
is($db->query('SELECT count(*) FROM copied'), $before, 'readers of the sink do not wait for a reset');
$other->query('ROLLBACK');
both_are_right('it is rolled back');

my $log = $db->query('SELECT change_log FROM streaming.captured_tables');
my %gaps = (
	'the trigger was off' => <<~"END",
		UPDATE pg_trigger SET tgenabled = 'D' WHERE tgrelid = 'numbers'::regclass;
		ALTER TABLE numbers SET (fillfactor = 90)
		END
	'the log was emptied' => "TRUNCATE $log");
for my $cause (sort keys %gaps)
{
	$db->query("SELECT streaming.stop_query('totals'); $add_rows; $gaps{$cause}; $add_rows");
	$db->query("SELECT streaming.alter_query('copied', reset => true)");
	is($node->status('totals', 'state, error_sqlstate'), 'failed|55000', "$cause: the reset of one query hides no gap from another");
	$db->query("SELECT streaming.alter_query('totals', reset => true)");
	both_are_right($cause);
}

$db->query("INSERT INTO numbers SELECT n, repeat('x', 7000) FROM generate_series(1, 1100) n");
my @writers = start_writers(1, "$add_rows; PERFORM pg_sleep(0.01)");
$db->query($reset) for 1 .. 5;
stop_writers(@writers);
both_are_right('the table is large, and being written');

$db->query(<<~'END');
	CREATE ROLE appender;
	GRANT USAGE ON SCHEMA streaming TO appender;
	GRANT SELECT, TRIGGER ON numbers TO appender;
	CREATE TABLE appended (n int) PARTITION BY LIST (n);
	CREATE TABLE appended_all PARTITION OF appended DEFAULT;
	GRANT INSERT ON appended TO appender;
	SET ROLE appender;
	SELECT streaming.create_query('appended', 'SELECT n FROM numbers', sink => 'appended');
	RESET ROLE
	END
$node->call('process_all_available', 'appended');
like($node->error_of("SET ROLE appender; $reset"), qr/42501: must be owner/, 'only the owner may reset');
like($node->error_of("SELECT streaming.alter_query('appended', reset => true)"),
	qr/42501: permission denied to empty sink/, 'the sink is emptied with the rights of the owner');
$db->query("GRANT DELETE ON appended TO appender; SELECT streaming.alter_query('appended', reset => true)");
$node->catches_up('appended', 'SELECT n FROM numbers', 'also if it is partitioned');
is($db->query("SELECT count(*) FROM pg_class WHERE relkind = 'v' AND relowner = 'appender'::regrole"), 3, 'the owner keeps its views');

$db->query('CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$');
my %keepers = (
	'TRIGGER keep ON appended_all' => 'TRIGGER keep BEFORE DELETE ON appended_all FOR EACH ROW EXECUTE FUNCTION keep()',
	'RULE keep ON appended' => 'RULE keep AS ON DELETE TO appended DO INSTEAD NOTHING');
for my $keeper (sort keys %keepers)
{
	like($node->error_of("CREATE $keepers{$keeper}; SELECT streaming.alter_query('appended', reset => true)"),
		qr/55000: a rule or trigger keeps sink/, "rows that survive the DELETE would be written twice: $keeper");
	$db->query("DROP $keeper");
}
$node->catches_up('appended', 'SELECT n FROM numbers', 'the refused resets have changed nothing');

# At any time one of them has most of a second to go.
@writers = start_writers(3, "$add_rows; PERFORM pg_sleep(1.2)");
$db->wait_until("count(*) = 3 FROM pg_locks WHERE relation = 'numbers'::regclass AND mode = 'RowExclusiveLock'");
$node->create_query('pushy', $totals);
stop_writers(@writers);
$node->catches_up('pushy', $totals, 'create_query gets past slow writers that overlap');

$node->finish;
done_testing();
