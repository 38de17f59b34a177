# Seeded damage to each table that a query resumes from.  It is an error that names
# the query and the way out, the views go on answering, and a reset cures it.
use strict;
use warnings;

use StreamingNode;
use Test::More;

srand($ENV{DAMAGE_SEED} // 1);

my $node = StreamingNode->launch('damage');
my $select = q{SELECT window_start, k, count(*), max(v) FROM events, streaming.tumble(ts, '1 minute') GROUP BY 1, 2};
my $sources = q{ARRAY[streaming.source('events', event_time => 'ts', delay => '1 day')]};
my $insert = q{INSERT INTO events SELECT timestamptz '2020-01-01' + random() * interval '5 minutes', i % 9, md5(random()::text)
			   FROM generate_series(1, 50) i};

# "resumed" stops with three batches done and a fourth begun; "fresh" has all its history to read.
$node->sql("CREATE TABLE events (ts timestamptz, k integer, v text); SELECT setseed(0.5); $insert");
$node->create_query('resumed', $select, sources => $sources, output_mode => "'update'");
$node->call('process_all_available', 'resumed');
$node->sql("$insert; SELECT streaming.process_all_available('resumed')") for 1 .. 2;
$node->wait_until("released LIKE '%history%' FROM streaming.source_positions");
$node->call('stop_query', 'resumed');
$node->sql("$insert; $insert");
$node->sql('INSERT INTO events SELECT e.* FROM events e, generate_series(1, 9)');
$node->create_query('fresh', $select, sources => $sources, output_mode => "'update'", start => 'false');
my $holder = $node->hold_sink('resumed');
$node->sql("BEGIN; SELECT streaming.start_query('resumed'); COMMIT");
$node->wait_until_held('resumed');
$node->call('stop_query', 'resumed');
$holder->quit;
$node->sql("SELECT streaming.advance_watermark('resumed', '2019-12-31 12:00')");

my $log = $node->sql('SELECT change_log FROM streaming.captured_tables');
my $last = $node->status('resumed', 'last_batch_id');
my %number = map { $_ => $node->sql("SELECT query FROM streaming.query_definitions WHERE name = '$_'") } qw(resumed fresh);
my @tables = (
	$log, 'resumed', 'fresh',
	map { "streaming.$_" }
	  qw(state_pieces history_chunks batch_offsets batch_commits watermark_requests source_positions query_definitions query_sources));
my $mend = join '', map { "DELETE FROM $tables[$_]; INSERT INTO $tables[$_] TABLE intact_$_;" } 0 .. $#tables;

is($node->sql("SELECT max(batch_id) FROM streaming.offset_log WHERE name = 'resumed'"), $last + 1, 'a batch is unfinished');
$node->sql(join '', map { "CREATE TABLE intact_$_ AS TABLE $tables[$_];" } 0 .. $#tables);
$node->sql(<<~"END");
	ALTER TABLE $log DISABLE TRIGGER note_gap;
	UPDATE pg_attribute SET attnotnull = false WHERE attrelid = ANY ('{@{[ join ',', @tables ]}}'::regclass[]) AND attnum > 0;

	CREATE FUNCTION flip(data bytea, place float8) RETURNS bytea
	    RETURN set_bit(data, floor(place * bit_length(data))::integer, 1 - get_bit(data, floor(place * bit_length(data))::integer));
	CREATE FUNCTION flip(data text, place float8) RETURNS text
	    RETURN convert_from(flip(convert_to(data, 'UTF8'), (floor(place * length(data)) + 0.01) / length(data)), 'UTF8');

	CREATE PROCEDURE run(name text, INOUT outcome text DEFAULT 'no error') LANGUAGE plpgsql AS \$\$
	DECLARE
	    step text;
	    hint text;
	BEGIN
	    FOREACH step IN ARRAY '{start_query, process_all_available}'::text[] LOOP
	        BEGIN
	            EXECUTE format('SELECT streaming.%s(%L)', step, name);
	        EXCEPTION WHEN OTHERS THEN
	            GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	            outcome := concat_ws(' ', SQLSTATE, SQLERRM, hint);
	            RETURN;
	        END;
	        COMMIT;
	    END LOOP;
	END \$\$;
	END

my $session = $node->session;

sub pick
{
	my @choices = @_;

	return $choices[ rand @choices ];
}

# These give new values for a column.
sub bytes_damage
{
	my ($column) = @_;

	return (
		(map { "flip($column, " . rand() . ')' } 1 .. 3),
		"flip($column, " . rand(12) . " / length($column))",
		"substr($column, 1, floor(" . rand() . " * length($column))::integer)",
		"$column || '0'", "''", 'NULL');
}

sub array_damage
{
	my ($column, $change) = @_;

	return ("ARRAY[$change]", "$column || $column", "'{}'", "'{NULL}'", 'NULL');
}

# Statements that each give one of these values to a column of the rows that a condition picks.
sub updates
{
	my ($table, $condition, %values) = @_;
	my @statements;

	for my $column (sort keys %values)
	{
		push @statements, map { "UPDATE $table SET $column = $_ WHERE $condition" } @{ $values{$column} };
	}
	return @statements;
}

sub chunk_damage
{
	my ($table) = @_;
	my ($first, $second) = split /\n/, $node->sql("SELECT id FROM $table WHERE row_count = (SELECT mode() WITHIN GROUP (ORDER BY row_count) FROM $table) ORDER BY id DESC");
	my $one = 'id = ' . pick($first, $second);

	return (
		updates($table, $one, data => [ bytes_damage('data') ], row_count => [ 'row_count - 1', 'row_count + 1', 0, -5, 'NULL' ]),
		"UPDATE $table a SET data = (SELECT data FROM $table WHERE id = $first + $second - a.id) WHERE id IN ($first, $second)",
		"UPDATE $table SET id = id + 100000 WHERE $one",
		"DELETE FROM $table WHERE $one");
}

sub offset_damage
{
	my ($table, $condition) = @_;

	return updates(
		$table, $condition,
		positions => [ array_damage('positions', 'flip(positions[1], ' . rand() . ')'), '(SELECT ARRAY[min(initial)] FROM streaming.source_positions)' ],
		end_rows => [ array_damage('end_rows', 'end_rows[1] - 1') ],
		watermark => [ "watermark + '1 hour'", 'NULL' ],
		checksum => ['~checksum']);
}

my $pieces = 'streaming.state_pieces';
my $offsets = 'streaming.batch_offsets';
my $commits = 'streaming.batch_commits';
my $positions = 'streaming.source_positions';
my %damages = (
	resumed => [
		chunk_damage($log),

		updates($pieces, 'version = ' . pick(1 .. $last + 1), data => [ bytes_damage('data') ], kind => [ 0, 7 ], piece => [ 1, -1 ]),
		"UPDATE $pieces a SET data = (SELECT data FROM $pieces WHERE version = 3 - a.version) WHERE version IN (1, 2)",
		"DELETE FROM $pieces WHERE version = " . pick(1 .. $last + 1),

		offset_damage($offsets, 'batch_id = ' . pick($last, $last + 1)),
		updates($offsets, "batch_id > $last", batch_timestamp => ["batch_timestamp + '1 second'"], batch_id => ['batch_id + 1']),
		"DELETE FROM $offsets WHERE batch_id = $last",
		offset_damage('streaming.watermark_requests', 'true'),

		updates(
			$commits, "batch_id = $last",
			next_watermark => [ "'infinity'", 'NULL' ],
			eviction_due => ['NOT eviction_due'],
			has_companions => ['NOT has_companions'],
			greatest_times => [ array_damage('greatest_times', "greatest_times[1] + '2 days'") ],
			total_input_rows => [0],
			operator_names => ['NULL']),
		"DELETE FROM $commits WHERE batch_id = $last",
		"DELETE FROM $commits; DELETE FROM $offsets",

		updates($positions, "query = $number{resumed}", released => [ bytes_damage('released') ]),
	],
	fresh => [ chunk_damage('streaming.history_chunks'), updates($positions, "query = $number{fresh}", initial => [ bytes_damage('initial') ]) ]);

sub check_views
{
	my ($damage) = @_;
	my $reads = join '', map { "PERFORM v::text FROM streaming.$_ v;" } qw(offset_log commit_log progress source_progress state_operator_progress);

	return is($session->query_safe("DO 'BEGIN $reads END'; SELECT count(q::text) FROM streaming.queries q"), 2, "the views answer after: $damage");
}

for my $name (sort keys %damages)
{
	for my $damage (@{ $damages{$name} })
	{
		$session->query_safe($damage);
		like(
			$session->query_safe("CALL run('$name')"),
			qr/^XX001 streaming query "$name" .* streaming[.]alter_query\('$name', reset => true\)/, $damage);
		is($session->query("SELECT state, error_sqlstate FROM streaming.queries WHERE name = '$name'"), 'failed|XX001', 'the query fails');
		check_views($damage);
		$session->query_safe("SELECT streaming.stop_query('$name'); $mend");
	}
}

# A definition has no checksum, and is not cured by a reset.  It must still not crash anything.
for my $damage (
	updates(
		'streaming.query_definitions', "name = 'resumed'",
		(map { $_ => ['NULL'] } qw(name id output_mode trigger options settings fingerprint)),
		sources => [ 'NULL', "'{}'", 'sources || sources' ]),
	updates('streaming.query_sources', "query = $number{resumed}", column_ids => [ 'NULL', "'{}'", 'column_ids[1:1]', 'column_ids || column_ids' ]),
	"DELETE FROM streaming.query_sources WHERE query = $number{resumed}",
	"DELETE FROM $positions WHERE query = $number{resumed}")
{
	$session->query_safe($damage);
	like($session->query_safe("CALL run('resumed')"), qr/^(?!XX000)[0-9A-Z]{5} /, $damage);
	check_views($damage);
	$session->query_safe("BEGIN; $mend COMMIT; SELECT streaming.stop_query('resumed')");
}

$node->sql("UPDATE $positions SET released = 'damaged' WHERE query = $number{resumed}");
$node->call('start_query', 'fresh');
$node->sql($insert);
$node->catches_up('fresh', $select, 'a query goes on beside one that is damaged');
$node->wait_until("count(*) = 0 FROM streaming.history_chunks WHERE query = $number{fresh}");
is($node->status('fresh', 'state'), 'active', 'also when it trims their log');

$node->sql("UPDATE $positions SET released = initial WHERE query = $number{resumed}");
$node->call('start_query', 'resumed');
$node->catches_up('resumed', $select, 'with the damage undone, nothing is lost');

$node->call('stop_query', 'resumed', 'fresh');
$node->sql(<<~"END");
	$insert;
	UPDATE $log SET data = NULL, row_count = 0;
	UPDATE $pieces SET data = '';
	UPDATE $offsets SET positions = NULL, end_rows = '{}';
	UPDATE $commits SET greatest_times = NULL;
	UPDATE $positions SET initial = 'damaged', released = NULL;
	END
$node->sql("SELECT streaming.drop_query('fresh')");
is($node->sql('SELECT name FROM streaming.queries'), 'resumed', 'a query that is damaged all over can be dropped');
$node->sql("SELECT streaming.alter_query('resumed', reset => true)");
$node->call('start_query', 'resumed') if $node->status('resumed', 'state') eq 'stopped';
$node->sql($insert);
$node->catches_up('resumed', $select, 'or reset');

$session->quit;
$node->finish;
done_testing();
