# A restored or cloned database has its queries stopped, and they resume where they were.
use strict;
use warnings;

use StreamingNode;
use Test::More;

my $node = StreamingNode->launch('main');
my %select = (
	copied => 'SELECT id, mood, note FROM events',
	keyed => 'SELECT mood, count(*), avg(amount), max(note), stddev(id) FROM events GROUP BY mood',
	unstarted => 'SELECT mood, count(*) FROM events GROUP BY mood',
	windowed => q{
		SELECT window_end, label, sum(amount)
		FROM events JOIN labels USING (mood), streaming.tumble(ts, '1 minute') GROUP BY window_end, label});
my @queries = sort keys %select;
my %expected = (%select, windowed => "SELECT * FROM ($select{windowed}) w WHERE window_end <= (SELECT max(ts) FROM events)");
my $identities = 'SELECT name, id, owner, last_batch_id, watermark, total_input_rows, lag_rows FROM streaming.queries ORDER BY name';

sub add_events
{
	return $node->sql(
		q{INSERT INTO events (id, ts, mood, amount, note)
		  SELECT i, to_timestamp(i), (enum_range(NULL::mood))[1 + i % 3], i / 8.0, md5(i::text)
		  FROM (SELECT count(*)::int AS n FROM events) last, generate_series(n + 1, n + 100) i});
}

sub check_copy
{
	my ($before) = @_;

	is($node->sql('SELECT DISTINCT state, pid FROM streaming.queries'), 'stopped|', 'queries are stopped');
	is($node->sql($identities), $before, 'they keep their ids, positions and backlogs');

	add_events();
	$node->call('start_query', @queries);
	$node->catches_up($_, $expected{$_}, "$_ resumes") for @queries;

	$node->create_query('fresh', $select{keyed});
	add_events();
	$node->catches_up('fresh', $select{keyed}, 'a new query can share the source');
	$node->call('drop_query', 'fresh', @queries);
	return is($node->error_of('DROP TABLE events; DROP EXTENSION streaming'), '', 'all can be dropped');
}

# A restore renumbers the columns after a dropped one, and gives the enum's values new OIDs.
$node->new_database('original');
$node->sql(<<'END');
CREATE EXTENSION streaming;
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TABLE events (gone int, id int, ts timestamptz, mood mood, amount numeric, note text);
CREATE TABLE labels AS SELECT mood, upper(mood::text) AS label FROM unnest(enum_range(NULL::mood)) mood;
END
add_events();
$node->create_query($_, $select{$_}) for qw(copied keyed);
$node->create_query('unstarted', $select{unstarted}, start => 'false');
$node->create_query('windowed', $select{windowed},
	output_mode => "'append'",
	sources => "ARRAY[streaming.source('events', event_time => 'ts', delay => '0')]");
$node->sql('ALTER TABLE events DROP gone');
add_events();
$node->call('process_all_available', qw(copied keyed windowed));
$node->call('stop_query', 'keyed');
add_events();
$node->call('process_all_available', qw(copied windowed));

my $before = $node->sql($identities);
my $dump = $node->basedir . '/dump';

subtest 'a plain dump' => sub {
	$node->command_ok([ 'pg_dump', "--file=$dump.sql", 'original' ], 'pg_dump');
	$node->new_database('plain');
	$node->sql("\\i $dump.sql");
	check_copy($before);
};

subtest 'a parallel restore, and a restart' => sub {
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dump", 'original' ], 'pg_dump');
	$node->new_database('parallel');
	$node->command_ok([ 'pg_restore', '--exit-on-error', '--jobs=2', '--dbname=parallel', $dump ], 'pg_restore');
	$node->restart;
	check_copy($before);
};

subtest 'a clone' => sub {
	$node->database('original');
	$node->call('stop_query', qw(copied windowed));
	$node->safe_psql('postgres', 'CREATE DATABASE clone TEMPLATE original');
	$node->database('clone');
	check_copy($before);
};

$node->finish;
done_testing();
