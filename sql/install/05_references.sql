
-- Our tables use these in place of regclass, regtype and regrole.  A subscription reads a replicated
-- row before a trigger can discard it, and would stop at a name that only the publisher has.

CREATE TYPE streaming.relation;
CREATE FUNCTION streaming.relation_in(cstring) RETURNS streaming.relation
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streaming_relation_in';
CREATE FUNCTION streaming.relation_out(streaming.relation) RETURNS cstring
    LANGUAGE internal STRICT STABLE PARALLEL SAFE AS 'regclassout';
CREATE FUNCTION streaming.relation_recv(internal) RETURNS streaming.relation
    LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'regclassrecv';
CREATE FUNCTION streaming.relation_send(streaming.relation) RETURNS bytea
    LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'regclasssend';
CREATE TYPE streaming.relation (
    LIKE = regclass, CATEGORY = 'N',
    INPUT = streaming.relation_in, OUTPUT = streaming.relation_out,
    RECEIVE = streaming.relation_recv, SEND = streaming.relation_send
);
CREATE CAST (streaming.relation AS regclass) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (streaming.relation AS oid) WITHOUT FUNCTION AS IMPLICIT;
CREATE CAST (regclass AS streaming.relation) WITHOUT FUNCTION AS ASSIGNMENT;

CREATE TYPE streaming.data_type;
CREATE FUNCTION streaming.data_type_in(cstring) RETURNS streaming.data_type
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streaming_data_type_in';
CREATE FUNCTION streaming.data_type_out(streaming.data_type) RETURNS cstring
    LANGUAGE internal STRICT STABLE PARALLEL SAFE AS 'regtypeout';
CREATE FUNCTION streaming.data_type_recv(internal) RETURNS streaming.data_type
    LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'regtyperecv';
CREATE FUNCTION streaming.data_type_send(streaming.data_type) RETURNS bytea
    LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'regtypesend';
CREATE TYPE streaming.data_type (
    LIKE = regtype, CATEGORY = 'N',
    INPUT = streaming.data_type_in, OUTPUT = streaming.data_type_out,
    RECEIVE = streaming.data_type_recv, SEND = streaming.data_type_send
);
CREATE CAST (streaming.data_type AS oid) WITHOUT FUNCTION AS IMPLICIT;

CREATE TYPE streaming.role;
CREATE FUNCTION streaming.role_in(cstring) RETURNS streaming.role
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'streaming_role_in';
CREATE FUNCTION streaming.role_out(streaming.role) RETURNS cstring
    LANGUAGE internal STRICT STABLE PARALLEL SAFE AS 'regroleout';
CREATE FUNCTION streaming.role_recv(internal) RETURNS streaming.role
    LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'regrolerecv';
CREATE FUNCTION streaming.role_send(streaming.role) RETURNS bytea
    LANGUAGE internal STRICT IMMUTABLE PARALLEL SAFE AS 'regrolesend';
CREATE TYPE streaming.role (
    LIKE = regrole, CATEGORY = 'N',
    INPUT = streaming.role_in, OUTPUT = streaming.role_out,
    RECEIVE = streaming.role_recv, SEND = streaming.role_send
);
CREATE CAST (streaming.role AS oid) WITHOUT FUNCTION AS IMPLICIT;

COMMENT ON TYPE streaming.relation IS 'internal: a regclass that a subscriber need not have';
COMMENT ON FUNCTION streaming.relation_in IS 'internal: I/O';
COMMENT ON FUNCTION streaming.relation_out IS 'internal: I/O';
COMMENT ON FUNCTION streaming.relation_recv IS 'internal: I/O';
COMMENT ON FUNCTION streaming.relation_send IS 'internal: I/O';
COMMENT ON TYPE streaming.data_type IS 'internal: a regtype that a subscriber need not have';
COMMENT ON FUNCTION streaming.data_type_in IS 'internal: I/O';
COMMENT ON FUNCTION streaming.data_type_out IS 'internal: I/O';
COMMENT ON FUNCTION streaming.data_type_recv IS 'internal: I/O';
COMMENT ON FUNCTION streaming.data_type_send IS 'internal: I/O';
COMMENT ON TYPE streaming.role IS 'internal: a regrole that a subscriber or a restored server need not have';
COMMENT ON FUNCTION streaming.role_in IS 'internal: I/O';
COMMENT ON FUNCTION streaming.role_out IS 'internal: I/O';
COMMENT ON FUNCTION streaming.role_recv IS 'internal: I/O';
COMMENT ON FUNCTION streaming.role_send IS 'internal: I/O';
