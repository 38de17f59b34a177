-- Names the settings that a server lacks for "make installcheck".
DO $$
DECLARE
    lacking text := concat_ws(', ',
        CASE WHEN current_setting('shared_preload_libraries') !~ '\mstreaming\M' THEN 'shared_preload_libraries = streaming' END,
        CASE WHEN current_setting('max_worker_processes')::int < 32 THEN 'max_worker_processes = 32' END,
        CASE WHEN current_setting('max_prepared_transactions')::int < 10 THEN 'max_prepared_transactions = 10' END);
BEGIN
    IF lacking <> '' THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = 'this server cannot run the tests', HINT = format('Set %s, and restart it.', lacking);
    END IF;
END $$;
