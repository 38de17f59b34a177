
-- Watching the queries of citus_create_query on all nodes.

CREATE TYPE streaming.citus_status AS (
    state                     text,
    status_message            text,
    last_batch_id             bigint,
    last_batch_at             timestamptz,
    processed_rows_per_second float8,
    watermark                 timestamptz,
    lag_rows                  bigint,
    lag                       interval,
    backlog_bytes             bigint,
    total_input_rows          bigint,
    total_late_rows           bigint,
    total_skipped_rows        bigint,
    error_sqlstate            text,
    error_message             text,
    error_detail              text,
    error_hint                text
);
COMMENT ON TYPE streaming.citus_status IS 'internal: what a node reports of a query';

CREATE FUNCTION streaming.citus_report(names text[]) RETURNS jsonb
    LANGUAGE sql SET search_path = pg_catalog, pg_temp SET IntervalStyle = iso_8601
    RETURN (SELECT coalesce(jsonb_object_agg(q.name, to_jsonb(ROW(
                q.state, q.status_message, q.last_batch_id, p.started_at, p.processed_rows_per_second, q.watermark, q.lag_rows, q.lag,
                q.backlog_bytes, q.total_input_rows, q.total_late_rows, q.total_skipped_rows,
                q.error_sqlstate, q.error_message, q.error_detail, q.error_hint)::streaming.citus_status)), '{}')
            FROM streaming.queries q
            LEFT JOIN streaming.progress p ON p.name = q.name AND p.batch_id = q.last_batch_id
            WHERE q.name = ANY (names));
COMMENT ON FUNCTION streaming.citus_report IS 'internal: the state of these queries on this node';

-- Each node is asked once, for all queries.
CREATE FUNCTION streaming.citus_statuses()
    RETURNS TABLE (name text, stage text, node_group integer, node_name text, node_port integer, status streaming.citus_status)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    names text[] := ARRAY(SELECT unnest(ARRAY[r.name, r.node_query]) FROM streaming.citus_records r);
BEGIN
    IF names = '{}' OR NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus') THEN
        RETURN;
    END IF;
    PERFORM streaming.citus_require('citus_queries', '{}');
    RETURN QUERY
        WITH reports AS MATERIALIZED (
            SELECT a.node, a.answer::jsonb, a.message
            FROM streaming.citus_ask(format('SELECT streaming.citus_report(%L)', names), array_remove(streaming.citus_active_nodes(), 0)) a
            UNION ALL
            SELECT 0, streaming.citus_report(names), NULL)
        SELECT r.name, s.stage, s.node, n.host, n.port,
               jsonb_populate_record(NULL::streaming.citus_status, CASE
                   WHEN reports.node IS NULL THEN '{"state": "missing", "status_message": "The node is disabled, or has left the cluster"}'
                   WHEN reports.answer IS NULL THEN jsonb_build_object('state', 'unreachable', 'status_message', reports.message)
                   ELSE coalesce(reports.answer -> s.query, '{"state": "missing", "status_message": "The node does not have the query"}') END)
        FROM streaming.citus_records r
        CROSS JOIN LATERAL (SELECT 'shards', unnest(r.nodes), r.node_query UNION ALL SELECT 'merge', 0, r.name WHERE r.merges) s (stage, node, query)
        LEFT JOIN streaming.citus_nodes() n ON n.node = s.node
        LEFT JOIN reports ON reports.node = s.node
        ORDER BY r.name, s.stage DESC, s.node;
END
$$;
COMMENT ON FUNCTION streaming.citus_statuses IS 'internal: the rows of citus_queries';

CREATE VIEW streaming.citus_queries AS
SELECT name, stage, node_group, node_name, node_port, (status).* FROM streaming.citus_statuses();
COMMENT ON VIEW streaming.citus_queries IS 'a row for each query of citus_create_query, stage and node: its state, progress and error';
GRANT SELECT ON streaming.citus_queries TO PUBLIC;
