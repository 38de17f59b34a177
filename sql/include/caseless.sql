-- A collation that ignores letter case.  A server without ICU, such as
-- conda-forge's 16, has none, and there this is an ordinary one.
DO $$
BEGIN
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "C";
END $$;
