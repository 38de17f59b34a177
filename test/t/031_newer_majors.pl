# SQL that only newer majors have, against the batch SELECT.
use strict;
use warnings;

use PostgreSQL::Test::Utils;
use StreamingNode;
use Test::More;

plan skip_all => 'needs PostgreSQL 16 or later' if qx{pg_config --version} =~ /^PostgreSQL 15/;

my $node = StreamingNode->launch('newer');
my $major = $node->pg_version->major;

$node->sql(slurp_file('sql/include/batch_check.sql'));

# "mode" and "batch" are those of check_select().
sub agrees
{
	my ($select, %params) = @_;
	my $arguments = join ', ', map { defined ? "\$query\$$_\$query\$" : 'NULL' } $select, @params{qw(mode batch)};
	my (undef, $output, $errors) = $node->psql($node->database, "SET client_min_messages = error; CALL check_select($arguments)");
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($output . $errors, qr/^([1-9]\d* rows, 0 wrong); \1$/, $select);
}

sub refused
{
	my ($select, $source, $error, $rest) = @_;
	my $arguments = "'q', \$query\$$select\$query\$, ARRAY[streaming.source($source)]" . ($rest ? ", $rest" : '');
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return like($node->error_of("SELECT streaming.create_query($arguments)"), $error, "refused: $arguments");
}

sub check_16
{
	agrees(q{SELECT id, JSON_OBJECT('k': k, 't': t ABSENT ON NULL)::text AS o, JSON_ARRAY(k, v RETURNING jsonb) AS l FROM a WHERE t IS JSON SCALAR});
	agrees(q{SELECT id, JSON_ARRAY(SELECT name FROM names n WHERE n.k = a.k ORDER BY 1)::text AS l FROM a});
	agrees(q{SELECT k, JSON_ARRAYAGG(v ORDER BY id RETURNING text) AS l, JSON_OBJECTAGG(id: t WITH UNIQUE KEYS RETURNING jsonb) AS o FROM a GROUP BY k});
	agrees(q{SELECT JSON_OBJECT('k': k RETURNING jsonb) AS o, count(*) FROM a GROUP BY 1});
	agrees(q{SELECT k, any_value(k * 2), any_value(t) FILTER (WHERE t = 'x') AS x FROM a GROUP BY k});

	# These have combine functions from 16 on, so panes and sessions merge their states.
	agrees(q{SELECT window_start, length(string_agg(t, ', ')), cardinality(array_agg(t)) AS texts, cardinality(array_agg(ARRAY[k, v])) AS pairs
			 FROM a, streaming.hop(ts, '30 s', '10 s') GROUP BY 1});
	agrees(q{SELECT id FROM (SELECT id FROM a WHERE v > 0x2) WHERE id < 1_00});
	refused(q{SELECT id, j::text FROM a LEFT JOIN (names JOIN kinds USING (k)) j USING (k)}, "'a'", qr/0A000.*whole row of a join/s);
	return;
}

sub check_17
{
	# For a NULL, the server's JSON_VALUE repeats the row before's ON ERROR, so its own result depends on the order of rows.
	agrees(q{SELECT id, JSON_VALUE(to_jsonb(coalesce(t, '0')), '$' RETURNING int DEFAULT -1 ON ERROR) AS n,
					JSON_QUERY(jsonb_build_array(k, v), '$[*] ? (@ > $least)' PASSING k AS least WITH WRAPPER) AS l,
					JSON_SERIALIZE(JSON_SCALAR(t)) AS s
			 FROM a WHERE JSON_EXISTS(to_jsonb(v), '$ ? (@ > 2)')});
	agrees(q{SELECT n, sum(x), count(*) FROM a LEFT JOIN names USING (k),
			 JSON_TABLE(jsonb_build_array(k, v, parent), '$[*]' COLUMNS (n FOR ORDINALITY, x int PATH '$')) j GROUP BY n});
	agrees(q{SELECT k, JSON_VALUE(jsonb_agg(v ORDER BY id), '$[1]' RETURNING int) AS second FROM a GROUP BY k});

	my $span = q{CASE WHEN id = 7 THEN interval 'infinity' ELSE v * interval '1 day 1 s' END};
	agrees("SELECT k, sum($span), avg($span), min($span), max($span) FROM a GROUP BY k");
	agrees("SELECT $span AS span, count(*) FROM a GROUP BY 1");
	agrees(q{SELECT id, ts + interval 'infinity' AS later, ts - interval 'infinity' AS earlier FROM a});
	agrees(q{SELECT a.id, c.id AS c FROM a JOIN c ON a.k = c.k AND c.ts BETWEEN a.ts AND a.ts + interval 'infinity'});
	agrees(q{SELECT a.id, c.id AS c FROM a JOIN c ON a.k = c.k AND c.ts - a.ts < interval 'infinity'});
	agrees(q{SELECT k, count(*) FROM a, streaming.session(ts, 'infinity') GROUP BY window_start, window_end, k},
		batch => 'SELECT k, count(*) FROM a WHERE ts IS NOT NULL GROUP BY k');

	for my $infinity ("'infinity'", "'-infinity'")
	{
		refused("SELECT id FROM a, streaming.$_", "'a'", qr/22023.*cannot be infinite/)
		  for "tumble(ts, $infinity)", "hop(ts, '1 s', $infinity)", "tumble(ts, '1 s', $infinity)";
		refused('SELECT id FROM a', "'a', 'ts', $infinity", qr/22023.*delay must not be/);
		refused('SELECT id FROM a', "'a', max_future => $infinity", qr/22023.*max_future must not be/);
		refused('SELECT id FROM a', "'a'", qr/22023.*out of range/, "trigger => $infinity");
	}
	$node->create_query('patient', 'SELECT id FROM c');
	$node->sql("SELECT streaming.process_all_available('patient', 'infinity'); SELECT streaming.stop_query('patient', 'infinity')");
	$node->same_rows('TABLE patient', 'SELECT id FROM c', 'an infinite timeout is none');
	$node->call('drop_query', 'patient');
	return;
}

sub check_18
{
	agrees(q{SELECT k, min(convert_to(t, 'UTF8')), max(convert_to(t, 'UTF8')), max(a)::text AS latest, min(ROW(v, t))::text AS least FROM a GROUP BY k});

	$node->sql(<<~'END');
		ALTER TABLE a ADD filled int GENERATED ALWAYS AS (coalesce(k, -1) + v), ADD label varchar(3) COLLATE "C" GENERATED ALWAYS AS (t || '!');
		ALTER TABLE b ADD seven int GENERATED ALWAYS AS (7), ADD home oid GENERATED ALWAYS AS (tableoid);
		ALTER TABLE names ADD known text GENERATED ALWAYS AS (coalesce(name, '?'));
		END
	agrees(q{SELECT id, filled, label, known FROM a LEFT JOIN names USING (k) WHERE filled > 2});
	agrees(q{SELECT to_jsonb(a) AS fields, a::text AS whole FROM a});
	agrees(q{SELECT window_start, label, sum(filled) FROM a, streaming.tumble(ts, '1 minute') GROUP BY 1, 2}, mode => 'append');
	agrees(q{SELECT filled, seven FROM a FULL JOIN b ON a.k = b.k AND b.ts BETWEEN a.ts AND a.ts + interval '3 s'});
	refused('SELECT home FROM b', "'b'", qr/0A000.*system column/s);

	# The rows come through capture here, and the event time is virtual too.
	my $select = q{SELECT window_start, sum(twice) FROM readings, streaming.tumble(ts, '1 minute') GROUP BY 1};
	$node->sql('CREATE TABLE readings (epoch float8, n int, ts timestamptz GENERATED ALWAYS AS (to_timestamp(epoch)), twice int GENERATED ALWAYS AS (n * 2))');
	$node->create_query('sums', $select, sources => "ARRAY[streaming.source('readings', 'ts', '0 s')]", output_mode => "'append'");
	$node->sql('INSERT INTO readings SELECT n, n FROM generate_series(1, 150) n');
	$node->catches_up('sums', "$select HAVING window_start < to_timestamp(120)", 'a virtual event time closes windows');
	return;
}

check_16();
check_17() if $major >= 17;
check_18() if $major >= 18;

$node->finish;
done_testing();
