
-- For the authors of state providers.

CREATE FUNCTION streaming.check_state_provider(provider text, seed bigint DEFAULT 1, steps integer DEFAULT 2700) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_check_state_provider';
COMMENT ON FUNCTION streaming.check_state_provider IS 'tries random operations on a state provider, and raises an error if it breaks its contract';
REVOKE ALL ON FUNCTION streaming.check_state_provider FROM PUBLIC;
