-- Without Citus, its functions say so, and nothing else notices them.
CREATE TABLE hits (page text);

\set SHOW_CONTEXT never
SELECT streaming.citus_create_query('per_page', 'SELECT page, count(*) FROM hits GROUP BY page');
SELECT to_regclass('per_page') AS sink;

-- They leave an ordinary query of that name alone.
SELECT streaming.create_query('per_page', 'SELECT page, count(*) FROM hits GROUP BY page', output_mode => 'update') IS NOT NULL AS created;
SELECT streaming.citus_start_query('per_page');
SELECT streaming.citus_stop_query('per_page');
SELECT streaming.citus_process_all_available('per_page');
SELECT streaming.citus_advance_watermark('per_page', 'infinity');
SELECT streaming.citus_reset_query('per_page');
SELECT streaming.citus_drop_query('per_page', if_exists => true);
INSERT INTO hits VALUES ('/');
SELECT streaming.process_all_available('per_page');
TABLE per_page;

SELECT streaming.citus_create_query('q', NULL);
SELECT streaming.citus_stop_query(NULL);
SELECT streaming.citus_advance_watermark('per_page', NULL);

-- The view is empty, also when a dump of a coordinator has brought a query.
SELECT streaming.create_query('q@shards', 'TABLE hits', output_mode => 'append', sink => 'copied', start => false,
                              options => '{"cluster": {"format": 1, "name": "q", "nodes": [1, "x"], "tables": 7}}') IS NOT NULL AS created;
SELECT count(*) FROM streaming.citus_queries;
SELECT streaming.alter_query('q@shards', reset => true);
SELECT streaming.drop_query('q@shards', drop_sink => true);
SELECT streaming.alter_query('per_page', options => '{"cluster": true}');

-- A view that looks like a coordinator's message is just a view.
SELECT encode('{"commands": {"0": "DELETE FROM public.hits"}}', 'base64') AS message \gset
CREATE VIEW draft AS SELECT :'message'::text;
ALTER VIEW draft RENAME TO streaming_message_1;
SELECT count(*) FROM hits;

DROP VIEW streaming_message_1;
SELECT streaming.drop_query('per_page', drop_sink => true);
DROP TABLE hits;
