# After pg_upgrade, queries that were running resume by themselves.
# With OLD_BINDIR, the upgrade is from the oldest major to the one under test.
use strict;
use warnings;

use OldNode;
use SampleDatabase qw(create_sample resume_all check_sinks drop_everything);
use StreamingNode;
use Test::More;

if ($ENV{OLD_BINDIR} && !OldNode::can_be_upgraded())
{
	diag 'this server lacks lz4, so the upgrade is within its major';
	delete $ENV{OLD_BINDIR};
}

# pg_upgrade wants both clusters to agree on checksums, whose default differs.
my @initdb = (extra => ['--data-checksums']);
my $bindir = OldNode::new_bindir();
my $old = OldNode->launch('old', @initdb);
my $running = "SELECT string_agg(name, ' ' ORDER BY name) FROM streaming.queries WHERE state <> 'stopped'";

create_sample($old, 'sample');

# A key that is too long for a plain index, and settings that change the result.
$old->database('postgres');
$old->sql('CREATE TABLE notes (note text, ts timestamptz)');
my $by_note = 'SELECT note, ts::date AS day, count(*) FROM notes GROUP BY 1, 2';
my $add_notes = q{INSERT INTO notes SELECT string_agg(md5(i::text), ''), '2024-01-01 23:00+00' FROM generate_series(1, 200) i};
$old->sql("SET TimeZone = 'Asia/Tokyo'; SELECT streaming.create_query('by_note', '$by_note'); $add_notes");
$old->call('process_all_available', 'by_note');

# A listener's function gets another OID.
$old->sql(q{SELECT streaming.add_listener('streaming.notify(jsonb)')});

# Another major parses each of these again, and must find that it means the same.
$old->sql(<<'END');
CREATE TABLE t (id int, name varchar(9), code char(2), ts timestamptz, day date, doc jsonb, list int[], price money, ratio real);
CREATE TABLE u (LIKE t);
CREATE FUNCTION create_shape(name text, query text) RETURNS uuid RETURN streaming.create_query(name, query, start => false,
	sources => ARRAY[streaming.source('t', 'ts', '0')] || ARRAY(SELECT streaming.source('u', 'ts', '0') WHERE query ~ ' u '));
SELECT create_shape('key_' || n, format('SELECT %s AS key, count(*) FROM t GROUP BY 1', key))
FROM unnest(ARRAY[
	$$name IN ('a', 'b') OR (code NOT IN ('c', name) OR id BETWEEN SYMMETRIC -1 AND 2e3)$$,
	$$CASE id WHEN 1 THEN name ELSE coalesce(nullif(code, ''), 'x') END COLLATE "C"$$,
	$$extract(hour FROM ts AT TIME ZONE 'UTC') + greatest(ratio, 0.5) + (current_date - day) + (day - '1969-01-01')$$,
	$$trim(BOTH 'x' FROM substring(name FROM 2 FOR 3)) || overlay(name PLACING 'a' FROM 1) || position('a' IN name) || current_user$$,
	$$name SIMILAR TO 'a%' AND name LIKE 'a!%' ESCAPE '!' AND (ts, ts) OVERLAPS (day, interval '1 day') AND name IS NORMALIZED$$,
	$$jsonb_build_object('a', doc['a'], 'b', doc #>> '{a,b}', 'c', list[1:2], 'd', json_object('{a,b}'), 'e', to_jsonb(t))$$,
	$$(id, name) < (1, 'a') AND (id, name) IS DISTINCT FROM (2, 'b') AND id = ANY (list) AND (price > '1') IS NOT TRUE$$,
	$$date_trunc('week', ts) + '1 month'$$]) WITH ORDINALITY keys (key, n);
SELECT create_shape('shape_' || n, query)
FROM unnest(ARRAY[
	$$SELECT id + 1 AS id, name, grouping(name), count(*) FROM t GROUP BY ROLLUP (id + 1, name)$$,
	$$SELECT id, max(t.name) FROM t FULL JOIN u USING (id, ts) GROUP BY id$$,
	$$SELECT DISTINCT t.id, coalesce(u.id, 0) FROM t LEFT JOIN u ON t.ts = u.ts AND t.name = u.name$$,
	$$SELECT n, percentile_cont(0.5) WITHIN GROUP (ORDER BY ratio), string_agg(DISTINCT name, ',' ORDER BY name),
	         json_agg(id) FILTER (WHERE id > 0)::text FROM t, unnest(list) n GROUP BY n$$,
	$$WITH w AS (SELECT window_end, lower(name), count(*) FROM t, streaming.tumble(ts, '1 day', start_offset => '-9 hours') GROUP BY 1, 2)
	  SELECT window_end, max(count) FROM w GROUP BY 1$$,
	$$SELECT id FROM t UNION SELECT id + 1 FROM u WHERE id > 0$$]) WITH ORDINALITY shapes (query, n);
END

$old->drop_unknown_options(qw(postgres sample));

# One batch is cut short, and a writer leaves a hole in the ids.
$old->database('sample');
my $holder = $old->hold_sink('by_mood');
$old->sql('BEGIN; SELECT add_rows(1100); ROLLBACK; SELECT add_rows(100)');
$old->wait_until_held('by_mood');
my $were_running = $old->sql($running);
$old->finish;
$holder->quit;

chdir $old->basedir or die "could not change directory: $!";
for my $mode (qw(copy link))
{
	my $new = StreamingNode->new($mode);

	$new->init(@initdb);
	$new->append_conf('postgresql.conf', "max_worker_processes = 16\ntimezone = 'UTC'\n" . StreamingNode::default_settings());

	# The library may be preloaded only afterwards.
	my $preload = "shared_preload_libraries = 'streaming'";
	$new->append_conf('postgresql.conf', $preload) if $mode eq 'copy';
	$new->command_ok(
		[
			'pg_upgrade', '--no-sync', '--jobs=2', $mode eq 'link' ? '--link' : (),
			'--old-bindir' => $ENV{OLD_BINDIR} // $bindir, '--new-bindir' => $bindir,
			'--old-datadir' => $old->data_dir, '--new-datadir' => $new->data_dir,
			'--old-port' => $old->port, '--new-port' => $new->port, '--socketdir' => $new->host
		],
		"pg_upgrade in $mode mode");
	diag(PostgreSQL::Test::Utils::slurp_file($_) =~ /^(pg_restore: error.*)/ms) for glob $new->data_dir . '/pg_upgrade_output.d/*/log/*dump_*';
	$new->append_conf('postgresql.conf', $preload) if $mode eq 'link';
	$new->start;

	$new->database('sample');
	$new->wait_until("count(*) = 14 FROM streaming.queries WHERE state = 'active' AND total_input_rows = 400");
	is($new->sql($running), $were_running, 'the same queries run, and have caught up unaided');
	resume_all($new);
	check_sinks($new, 'state and backlogs are whole');
	$new->create_query('fresh', 'SELECT count(*) FROM events');
	$new->catches_up('fresh', 'SELECT 500::bigint', 'a new query can share a source');
	drop_everything($new);

	$new->database('postgres');
	is($new->sql('SELECT count(DISTINCT name) FROM streaming.queries, streaming.explain(name)'), 15, 'every fingerprint still fits');
	$new->sql($add_notes);
	$new->call('process_all_available', 'by_note');
	is($new->sql('SELECT day, count FROM by_note'), '2024-01-02|2', 'a hashed key is found again, in the same time zone');
	$new->wait_until('delivered_events > 0 AND failed_events = 0 FROM streaming.listeners');
	$new->finish;
}
chdir '/' or die "could not change directory: $!";

done_testing();
