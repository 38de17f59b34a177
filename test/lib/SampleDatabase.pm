# A database whose queries hold every kind of state, for tests that move it elsewhere.
package SampleDatabase;

use strict;
use warnings;

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(create_sample identities resume_all check_sinks drop_everything);

my $tables = <<'END';
CREATE EXTENSION streaming;
CREATE TYPE mood AS ENUM ('sad', 'fine', 'glad');
CREATE TYPE tag AS (gone int, mood mood, size int);
CREATE DOMAIN code AS text CHECK (VALUE <> '');
CREATE TABLE events (gone int, id int, ts timestamptz, mood mood, tag tag, moods mood[], code code,
                     amount numeric, wait interval, note text) PARTITION BY HASH (id);
CREATE TABLE events_0 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE events_1 (note text, wait interval, amount numeric, code code, moods mood[], tag tag, mood mood,
                       ts timestamptz, id int, gone int);
ALTER TABLE events ATTACH PARTITION events_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
ALTER TYPE tag DROP ATTRIBUTE gone;

-- A dump has this schema's data after ours, and that of public before.
CREATE SCHEMA "the Last";
CREATE TABLE "the Last".replies (id int, ts timestamptz);
CREATE TABLE labels (mood mood PRIMARY KEY, label text);
INSERT INTO labels SELECT mood, upper(mood::text) FROM unnest(enum_range(NULL::mood)) mood;

-- Too large for create_query to copy.
CREATE TABLE archive (n int, padding text) WITH (fillfactor = 10);
INSERT INTO archive SELECT n, repeat('x', 500) FROM generate_series(1, 1100) n;

CREATE FUNCTION add_rows(number int) RETURNS void BEGIN ATOMIC
	WITH added AS (
		INSERT INTO events (id, ts, mood, tag, moods, code, amount, wait, note)
		SELECT i, to_timestamp(i + i / 70 * 30), m, ROW(m, i % 2)::tag, ARRAY[m, NULL], 'c' || i % 5,
		       i / 8.0, make_interval(months => i % 3, days => i % 7, secs => i), 'é' || md5(i::text)
		FROM (SELECT count(*)::int AS n FROM events) last, generate_series(n + 1, n + number) i,
		     LATERAL (SELECT (enum_range(NULL::mood))[1 + i % 3] AS m) m
		RETURNING id, ts)
	INSERT INTO "the Last".replies SELECT id - 20, ts FROM added;
	INSERT INTO archive SELECT generate_series(1, number);
END;

-- A retract source, and an insert-only one too.
CREATE TABLE stock (id int, mood mood, tag tag, amount numeric) PARTITION BY RANGE (id);
CREATE TABLE stock_few PARTITION OF stock FOR VALUES FROM (0) TO (10);
CREATE TABLE "the Last".stock_rest PARTITION OF stock DEFAULT;

CREATE FUNCTION change_rows() RETURNS void BEGIN ATOMIC
	INSERT INTO stock SELECT i, m, ROW(m, i % 2)::tag, i / 4.0
	FROM generate_series(1, 30) i, LATERAL (SELECT (enum_range(NULL::mood))[1 + i % 3] AS m) m;
	UPDATE stock SET id = id + 7, mood = (enum_range(NULL::mood))[1 + id % 2], amount = amount + 1 WHERE id % 3 = 0;
	DELETE FROM stock WHERE id % 5 = 0 OR id > 35;
END;

-- Counts a key's rows, and says so when the watermark has passed them.
CREATE FUNCTION tally(times timestamptz[], INOUT state bigint, OUT event_timer timestamptz, OUT total bigint) LANGUAGE sql AS $$
	SELECT state + cardinality(times), (SELECT max(t) + '1 minute' FROM unnest(times) t), CASE WHEN times = '{}' THEN state END $$;

CREATE TABLE samples (name text PRIMARY KEY, query text, timed text[], mode text, batch text);

CREATE FUNCTION wrong_sinks() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
	sample samples;
	is_right boolean;
BEGIN
	FOR sample IN TABLE samples ORDER BY name LOOP
		EXECUTE format('SELECT (SELECT array_agg(r::text ORDER BY r::text) FROM %I r) =
		                       (SELECT array_agg(r::text ORDER BY r::text) FROM (%s) r)',
		               sample.name, coalesce(sample.batch, sample.query)) INTO is_right;
		IF is_right IS NOT TRUE THEN
			RETURN NEXT sample.name;
		END IF;
	END LOOP;
END $$;

GRANT USAGE ON SCHEMA streaming, "the Last" TO analyst;
GRANT CREATE ON SCHEMA public TO analyst;
GRANT SELECT, TRIGGER ON ALL TABLES IN SCHEMA public, "the Last" TO analyst;
SELECT add_rows(100), change_rows();
END

my $queries = <<'END';
INSERT INTO samples VALUES
	('copied', 'SELECT id, mood, tag, moods, code, note FROM events', '{}', 'append', NULL),
	('by_mood', $$
		SELECT mood, count(*), avg(amount), max(note), stddev(id) AS of_int, variance(id::bigint) AS of_bigint,
		       stddev(amount) AS of_numeric, sum(wait) AS total_wait, avg(wait) AS mean_wait,
		       sum(wait) FILTER (WHERE id < 0) AS no_wait, count(DISTINCT tag) AS tags,
		       length(string_agg(note, ',')), cardinality(array_agg(id)), array_agg(DISTINCT tag)
		FROM events GROUP BY mood $$, '{}', 'update', NULL),
	('unvectorized', 'SELECT id % 3 AS key, sum(id::bigint) AS of_bigint, avg(id), sum(amount) FROM events GROUP BY 1',
	 '{}', 'update', NULL),
	('by_tag', 'SELECT tag, moods, code, count(*) FROM events GROUP BY tag, moods, code', '{}', 'complete', NULL),
	('by_label', 'SELECT l.mood, label, count(*) FROM events e JOIN labels l ON l.mood = e.mood GROUP BY l.mood',
	 '{}', 'update', NULL),
	('deduplicated', 'SELECT DISTINCT tag, id / 30 AS thirty FROM events', '{}', 'append', NULL),
	('windowed', $$SELECT window_end, mood, sum(amount) FROM events, streaming.hop(ts, '2 minutes', '1 minute')
	               GROUP BY window_end, mood$$, '{events}', 'append', NULL),
	('sessions', $$SELECT window_start, window_end, mood, count(*) FROM events, streaming.session(ts, '20 seconds')
	               GROUP BY window_start, window_end, mood$$, '{events}', 'append',
	 $$SELECT min(ts), max(ts) + '20 seconds', mood, count(*) FROM events GROUP BY id / 70, mood$$),
	('joined', $$SELECT e.id, e.tag, r.ts FROM events e LEFT JOIN "the Last".replies r
	             ON r.id = e.id AND r.ts BETWEEN e.ts AND e.ts + '40 seconds'$$, '{events, "\"the Last\".replies"}', 'append', NULL),
	('framed', $$SELECT id, sum(amount) OVER (PARTITION BY mood ORDER BY ts RANGE '30 seconds' PRECEDING),
	                    lead(tag) OVER (PARTITION BY mood ORDER BY ts RANGE '30 seconds' PRECEDING) FROM events$$, '{events}', 'append', NULL),
	('latest', 'SELECT DISTINCT ON (mood) mood, id, tag FROM events ORDER BY mood, id DESC', '{}', 'update', NULL),
	('ranked', $$SELECT * FROM (SELECT code, id, row_number() OVER (PARTITION BY code ORDER BY note COLLATE "C") FROM events) r
	             WHERE row_number <= 3$$, '{}', 'update', NULL),
	('limited', 'SELECT true AS seen FROM events LIMIT 350', '{}', 'append', NULL),
	('expiring', 'SELECT id / 50 AS fifty, percentile_disc(0.5) WITHIN GROUP (ORDER BY amount) FROM events GROUP BY 1', '{}', 'update', NULL),
	('tallied', $$SELECT * FROM (SELECT id / 70 AS run, (tally(streaming.new_rows(ts), streaming.state(0::bigint))).total
	                             FROM events GROUP BY 1) calls WHERE total > 0$$, '{events}', 'append',
	 'SELECT id / 70, count(*) FROM events GROUP BY 1'),
	('skipping', 'SELECT 100 / (id % 50) AS share FROM "the Last".replies', '{}', 'append',
	 'SELECT 100 / (id % 50) FROM "the Last".replies WHERE id % 50 <> 0'),
	('archived', 'SELECT count(*), sum(n) FROM archive', '{}', 'update', NULL);

CREATE FUNCTION create_sample(sample samples) RETURNS uuid RETURN streaming.create_query(
	sample.name, sample.query, output_mode => sample.mode, start => sample.name <> 'archived',
	options => CASE WHEN sample.name IN ('by_tag', 'deduplicated', 'joined') THEN jsonb '{"partitions": 3}'
	                WHEN sample.name = 'expiring' THEN '{"state_ttl": "30000 days"}'
	                WHEN sample.name = 'skipping' THEN '{"on_error": "skip", "rejects": "rejected"}' ELSE '{}' END,
	sources => CASE WHEN sample.name = 'by_label' THEN ARRAY[streaming.source('events')]
	                ELSE (SELECT array_agg(streaming.source(t::regclass, 'ts', '0')) FROM unnest(sample.timed) t) END);
SET streaming.vectorize = off;
SELECT create_sample(s) FROM samples s WHERE name = 'unvectorized';
RESET streaming.vectorize;
SELECT create_sample(s) FROM samples s WHERE name IN ('copied', 'by_label', 'sessions', 'framed', 'latest', 'ranked', 'limited', 'expiring',
                                                     'tallied', 'skipping', 'archived');
SET ROLE analyst;
SELECT create_sample(s) FROM samples s WHERE name IN ('by_mood', 'by_tag', 'deduplicated', 'windowed', 'joined');
RESET ROLE;
DROP FUNCTION create_sample;

INSERT INTO samples (name, query) VALUES
	('stock_copy', 'SELECT mood, tag FROM stock'),
	('stock_totals', 'SELECT mood, tag, count(*), sum(amount), min(amount), max(mood) FROM stock GROUP BY mood, tag'),
	('stock_top', 'SELECT mood, count FROM stock_totals ORDER BY count DESC, mood LIMIT 3'),
	('stock_gaps', 'SELECT id FROM stock WHERE NOT EXISTS (SELECT FROM stock s WHERE s.id = stock.id + 2) EXCEPT SELECT id / 2 FROM stock'),
	('stock_pairs', 'SELECT a.tag, b.mood, count(*) FROM stock a LEFT JOIN stock b ON b.id = a.id + 1 GROUP BY 1, 2');
SELECT streaming.materialize(name, query, options => CASE name WHEN 'stock_pairs' THEN jsonb '{"partitions": 2}' ELSE '{}' END)
FROM samples WHERE name LIKE 'stock%' ORDER BY name = 'stock_top';
INSERT INTO samples VALUES ('stock_none', 'SELECT count(*) FROM stock WHERE id < 0', '{}', 'complete', NULL);
SELECT streaming.create_query(name, query, output_mode => mode) FROM samples WHERE name = 'stock_none';

ALTER TABLE events DROP gone;
DELETE FROM archive WHERE n > 10;
VACUUM archive;
SELECT add_rows(100);
SELECT streaming.process_all_available(name) FROM streaming.queries WHERE state <> 'stopped';
SELECT streaming.stop_query(name) FROM samples WHERE name IN ('by_tag', 'joined', 'stock_copy', 'stock_pairs');
TRUNCATE stock_few;
SELECT add_rows(100), change_rows();

-- Two labels trade names, and so do two attributes, while values of theirs wait.
ALTER TYPE mood RENAME VALUE 'sad' TO 'blue';
ALTER TYPE mood RENAME VALUE 'glad' TO 'sad';
ALTER TYPE mood RENAME VALUE 'blue' TO 'glad';
ALTER TYPE tag RENAME ATTRIBUTE size TO feeling;
ALTER TYPE tag RENAME ATTRIBUTE mood TO size;
SELECT streaming.process_all_available(name) FROM streaming.queries WHERE state <> 'stopped' ORDER BY name = 'stock_top';
END

# Query "archived" has yet to copy its history.  It, "by_tag", "joined", "stock_copy" and "stock_pairs" are stopped, with backlogs.
sub create_sample
{
	my ($node, $database) = @_;

	$node->safe_psql('postgres', 'CREATE ROLE analyst');
	$node->new_database($database);
	return $node->sql($tables . $queries);
}

sub identities
{
	my ($node) = @_;

	return $node->sql(
		q{SELECT name, id, owner, last_batch_id, watermark, total_input_rows, CASE WHEN name <> 'archived' THEN lag_rows END
		  FROM streaming.queries ORDER BY name});
}

sub resume_all
{
	my ($node) = @_;

	return $node->sql("SELECT streaming.start_query(name) FROM streaming.queries WHERE state = 'stopped'");
}

# Adds rows, closes all windows, and compares each sink with its batch SELECT.
sub check_sinks
{
	my ($node, $label) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql(<<~'END');
		TRUNCATE stock_few;
		SELECT add_rows(100), change_rows();
		SELECT streaming.advance_watermark(name, 'infinity') FROM samples WHERE timed <> '{}';
		SELECT streaming.process_all_available(name) FROM samples ORDER BY name = 'stock_top';
		END
	return is($node->sql('SELECT wrong_sinks()'), '', $label);
}

sub drop_everything
{
	my ($node) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	$node->sql('SET client_min_messages = warning; DROP EXTENSION streaming CASCADE');
	return is($node->sql(<<~'END'), '', 'nothing outlives the extension');
		SELECT relname FROM pg_class WHERE relnamespace = 'streaming'::regnamespace
		UNION ALL SELECT tgname FROM pg_trigger WHERE NOT tgisinternal
		END
}

1;
