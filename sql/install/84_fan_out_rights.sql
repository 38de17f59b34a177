
-- All of fan-out is for superusers, as subscriptions are.  Only the functions that users call stay open, to say so themselves.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT oid FROM pg_proc
        WHERE pronamespace = 'streaming'::regnamespace AND proname ~ '^(fan_out_|link_|copy_|mark_wal$|drop_fan_out_link$)'
          AND proname NOT IN ('fan_out_begin', 'fan_out_create', 'fan_out_status')
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', routine);
    END LOOP;
END
$$;
