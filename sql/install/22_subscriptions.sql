
-- Which subscriptions have brought a query rows of which table or partition: see docs/design/subscriptions.md.
CREATE TABLE streaming.subscription_receipts (
    query        integer,
    relation     streaming.relation,
    id           uuid,
    subscription text NOT NULL,
    PRIMARY KEY (query, relation, id)
);
COMMENT ON TABLE streaming.subscription_receipts IS 'internal: the subscriptions that have brought each query rows';

-- The number of a dropped partition could be another table's after a restore, and a dump may leave out a detached one.
SELECT pg_catalog.pg_extension_config_dump('streaming.subscription_receipts',
    'WHERE relation::pg_catalog.oid IN (SELECT oid FROM pg_catalog.pg_class WHERE relispartition'
    ' UNION ALL SELECT c.relation::pg_catalog.oid FROM streaming.captured_tables c)');
