
-- Dumps, restores and replication.  This comes after all tables, since each gets a trigger.

CREATE FUNCTION streaming.vet_row() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_vet_row';
COMMENT ON FUNCTION streaming.vet_row IS 'internal: discards replicated rows of our tables, and checks restored ones';
REVOKE ALL ON FUNCTION streaming.vet_row FROM PUBLIC;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT c.oid
        FROM pg_catalog.pg_extension e
        JOIN pg_catalog.pg_depend d ON d.refclassid = e.tableoid AND d.refobjid = e.oid AND d.deptype = 'e'
        JOIN pg_catalog.pg_class c ON d.classid = c.tableoid AND d.objid = c.oid
        WHERE e.extname = 'streaming' AND c.relkind = 'r'
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER streaming_vet_row BEFORE INSERT OR UPDATE OR DELETE ON %1$s
                 FOR EACH ROW EXECUTE FUNCTION streaming.vet_row();
             ALTER TABLE %1$s ENABLE ALWAYS TRIGGER streaming_vet_row', relation);
    END LOOP;
END
$$;

-- Executable by all, because it is the condition of a trigger on their tables.
CREATE FUNCTION streaming.is_restoring() RETURNS boolean
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_is_restoring';
COMMENT ON FUNCTION streaming.is_restoring IS 'internal: is this session restoring a dump that has queries?';

CREATE FUNCTION streaming.stand_in() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_stand_in';
COMMENT ON FUNCTION streaming.stand_in IS 'internal: watches a source until a restore has created its capture trigger';

CREATE FUNCTION streaming.remove_leftovers() RETURNS SETOF text
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_remove_leftovers';
COMMENT ON FUNCTION streaming.remove_leftovers IS 'drops the views, logs and triggers that a restore brought without their queries';
REVOKE ALL ON FUNCTION streaming.remove_leftovers FROM PUBLIC;

CREATE FUNCTION streaming.follow_restore() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_follow_restore';
COMMENT ON FUNCTION streaming.follow_restore IS 'internal: gives restored objects what a dump does not carry';
REVOKE ALL ON FUNCTION streaming.follow_restore FROM PUBLIC;

CREATE FUNCTION streaming.claim_views() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_claim_views';
COMMENT ON FUNCTION streaming.claim_views IS 'internal: makes restored and upgraded views depend on the extension again';
REVOKE ALL ON FUNCTION streaming.claim_views FROM PUBLIC;

CREATE FUNCTION streaming.record_renames() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'streaming_record_renames';
COMMENT ON FUNCTION streaming.record_renames IS 'internal: fills streaming.renames';
REVOKE ALL ON FUNCTION streaming.record_renames FROM PUBLIC;

CREATE EVENT TRIGGER streaming_follow_restore ON ddl_command_end
    WHEN TAG IN ('CREATE TABLE', 'CREATE VIEW', 'CREATE TRIGGER', 'ALTER TABLE')
    EXECUTE FUNCTION streaming.follow_restore();
ALTER EVENT TRIGGER streaming_follow_restore ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_follow_restore IS 'completes the objects of streaming queries as they are restored';

CREATE EVENT TRIGGER streaming_claim_views ON ddl_command_start
    WHEN TAG IN ('DROP EXTENSION', 'DROP OWNED')
    EXECUTE FUNCTION streaming.claim_views();
ALTER EVENT TRIGGER streaming_claim_views ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_claim_views IS 'lets the views of streaming queries go with the extension';

CREATE EVENT TRIGGER streaming_record_renames ON ddl_command_end
    WHEN TAG IN ('ALTER TYPE', 'ALTER TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION streaming.record_renames();
ALTER EVENT TRIGGER streaming_record_renames ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_record_renames IS 'lets the stored values of streaming queries follow renames';

CREATE EVENT TRIGGER streaming_record_drops ON ddl_command_start
    WHEN TAG IN ('ALTER TYPE', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION streaming.record_renames();
ALTER EVENT TRIGGER streaming_record_drops ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER streaming_record_drops IS 'lets the stored values of streaming queries forget dropped attributes';
