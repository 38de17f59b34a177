CREATE SCHEMA limits;
CREATE FUNCTION limits.chunk_loop(query integer) RETURNS bigint STRICT LANGUAGE c AS 'LIBRARY';
CREATE FUNCTION limits.sink_load(rows regclass) RETURNS bigint STRICT LANGUAGE c AS 'LIBRARY';
CREATE FUNCTION limits.sink_insert(sink regclass) RETURNS bigint STRICT LANGUAGE c AS 'LIBRARY';
CREATE FUNCTION limits.sink_update(sink regclass, count bigint) RETURNS bigint STRICT LANGUAGE c AS 'LIBRARY';
CREATE FUNCTION limits.floor_wake_at_commits(pid integer) RETURNS void STRICT LANGUAGE c AS 'LIBRARY';
CREATE PROCEDURE limits.floor_worker(rows bigint) LANGUAGE c AS 'LIBRARY';
