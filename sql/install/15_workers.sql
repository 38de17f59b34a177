
CREATE FUNCTION streaming.worker_error(query integer, OUT sqlstate text, OUT message text)
    LANGUAGE c STRICT STABLE AS 'MODULE_PATHNAME', 'streaming_worker_error';
COMMENT ON FUNCTION streaming.worker_error IS 'internal: what ended the last worker of a query that is being retried';
