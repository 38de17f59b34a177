-- Choosing a state provider, and moving state to another.
\set ECHO none
\set schema state_providers
\i sql/include/begin.sql
SET client_min_messages = error;
\i sql/include/outcome.sql
SET streaming.default_state_provider = memory;
\set ECHO all
CREATE TABLE t (k numeric, v int);

-- The view lists what is allowed and loads.  plpgsql is a library, but no provider.
SET streaming.state_providers = 'BTree', memory, absent, plpgsql, btree;
SELECT name, durable, is_default, description <> '' FROM streaming.state_providers;
SELECT m->>'name', m->>'unit', m->>'description' <> ''
FROM streaming.state_providers, jsonb_array_elements(custom_metrics) m WHERE name = 'memory';
SELECT options, outcome(format($$SELECT streaming.create_query('q', 'TABLE t', start => false, options => %L)$$, options))
FROM jsonb_array_elements('[
    {"state_provider": " BTREE "}, {"state_provider": "rocksdb"}, {"state_provider": "absent"}, {"state_provider": "plpgsql"},
    {"state_provider": "../plpgsql"}, {"state_provider": "$libdir/plpgsql"}, {"state_provider": ""},
    {"state_ttl": " 1 Day "}, {"state_ttl": "PT0.5S"}, {"state_ttl": "01:00"}, {"state_ttl": 60}, {"state_ttl": "1000 years"},
    {"state_ttl": "0"}, {"state_ttl": "1 hour ago"}, {"state_ttl": "1001 years"}, {"state_ttl": "soon"},
    {"max_state_bytes": "2 gb"}, {"max_state_bytes": 0}]') options;
SET streaming.state_providers = '/tmp/provider';
SET streaming.default_state_provider = 'memory, btree';
RESET streaming.state_providers;
CREATE ROLE regress_state_user;
SET ROLE regress_state_user;
SET streaming.state_providers = plpgsql;
SET streaming.default_state_provider = 'Btree';
RESET ROLE;
DROP ROLE regress_state_user;

-- A query keeps the default that it was created under, until a null asks for the present one.
SELECT streaming.create_query('pinned', 'TABLE t', start => false, options => '{"State_Provider": null}') IS NOT NULL;
SET streaming.default_state_provider = memory;
SELECT streaming.create_query('plain', 'TABLE t', start => false) IS NOT NULL;
SELECT streaming.alter_query('pinned', options => '{"retain_batches": 5}');
SET streaming.default_state_provider = btree;
SELECT streaming.alter_query('plain', options => '{"retain_batches": 5}');
SELECT name, options FROM streaming.queries ORDER BY 1;
SELECT streaming.alter_query('plain', options => '{"state_provider": null}');
SET streaming.default_state_provider = memory;
SELECT streaming.alter_query('pinned', options => '{"state_provider": null}');
SELECT name, options FROM streaming.queries ORDER BY 1;
SELECT count(streaming.drop_query(name, drop_sink => true)) FROM streaming.queries;

-- However they were typed, options are stored under their proper names, and so is the provider.
SELECT streaming.create_query('q', 'TABLE t', start => false, options => '{"State_Provider": " BTree ", "state_ttl": null}') IS NOT NULL;
SELECT options FROM streaming.queries;
SELECT streaming.alter_query('q', options => '{"state_provider": "MEMORY\t"}');
SELECT options FROM streaming.queries;
SELECT outcome(format($$SELECT streaming.alter_query('q', options => %L)$$, options))
FROM jsonb_array_elements('[
    {"state_ttl": "1h", "STATE_TTL": "2h"}, {"state_cache_size": "1GB"}, {"streaming.max_state_memory": "1GB"}]') options;
SELECT streaming.drop_query('q', drop_sink => true);

-- Moves between each two providers, while the queries run: plain and ordered stores, and those of state_ttl.
CREATE TABLE selects (name, query) AS VALUES
    ('groups', 'SELECT k, sum(v), count(DISTINCT v) FROM t GROUP BY k'),
    ('pairs', 'SELECT a.k, a.v, b.v AS w FROM t a JOIN t b ON a.k = b.k AND a.v + 1 = b.v');
SELECT count(streaming.create_query(name, query, options => '{"state_ttl": "1 day"}')) FROM selects;
CREATE FUNCTION move(provider text) RETURNS void LANGUAGE sql AS $$
    SELECT streaming.alter_query(name, options => jsonb_build_object('state_provider', provider)) FROM selects $$;
CREATE VIEW state AS SELECT name, key, value FROM selects, streaming.read_state(name);
CREATE PROCEDURE add_and_check() LANGUAGE plpgsql AS $$
DECLARE
    s record;
    wrong bigint;
BEGIN
    INSERT INTO t SELECT round(random()::numeric * 1100) * (ARRAY[1, 1.0])[1 + i % 2], random() * 5 FROM generate_series(1, 800) i;
    COMMIT;
    FOR s IN TABLE selects LOOP
        PERFORM streaming.process_all_available(s.name);
        EXECUTE format('SELECT count(*) FROM ((TABLE %1$s EXCEPT ALL %2$s) UNION ALL (%2$s EXCEPT ALL TABLE %1$s)) d', s.name, s.query) INTO wrong;
        ASSERT wrong = 0, format('%s has %s wrong rows', s.name, wrong);
    END LOOP;
END $$;
SELECT setseed(0.5);
CALL add_and_check();
DO $$
DECLARE
    provider text;
    before text;
BEGIN
    FOREACH provider IN ARRAY '{btree, rocksdb, memory, rocksdb, btree, memory}'::text[] LOOP
        CONTINUE WHEN provider NOT IN (SELECT name FROM streaming.state_providers);
        before := (SELECT sum(jsonb_hash(jsonb_build_array(name, key, value))) FROM state);
        PERFORM move(provider);
        ASSERT before = (SELECT sum(jsonb_hash(jsonb_build_array(name, key, value)))::text FROM state), provider;
        ASSERT (provider = 'btree') = NOT EXISTS (TABLE streaming.state_pieces), provider;
        COMMIT;
        CALL add_and_check();
    END LOOP;
END $$;

-- A rollback undoes moves.  One that commits leaves only the latest version.
BEGIN;
SELECT move('btree'), move('memory'), move('btree');
ROLLBACK;
CALL add_and_check();
SELECT count(streaming.stop_query(name)) FROM selects;
SELECT last_batch_id AS previous FROM streaming.queries WHERE name = 'groups' \gset
SELECT count(*) > 0 FROM streaming.read_state('groups', 0, :previous);
SELECT move('btree');
SELECT regexp_replace(outcome(format($$SELECT streaming.read_state('groups', 0, %s)$$, :previous)), '(version|are|to) \d+', '\1 N', 'g');
SELECT name, state FROM streaming.queries ORDER BY 1;

-- A query cannot start with a provider that is no longer allowed, but it can leave it.
SET streaming.state_providers = memory;
SELECT outcome($$SELECT streaming.start_query('groups')$$);
SELECT move('memory');
SELECT outcome($$SELECT move('btree')$$);
RESET streaming.state_providers;
SELECT count(streaming.start_query(name)) FROM selects;
CALL add_and_check();

-- A reset takes a new provider too, and then keeps its versions from the first.
SELECT count(streaming.alter_query(name, options => '{"state_provider": "btree"}', reset => true)) FROM selects;
CALL add_and_check();
SELECT count(*) > 0, (SELECT count(*) FROM streaming.state_pieces) FROM streaming.read_state('groups', 0, 1);

DROP SCHEMA state_providers CASCADE;
