/*
 * What the fan-out functions, which are in PL/pgSQL, cannot do there.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "api/arguments.h"
#include "catalog/version.h"

SQL_FUNCTION(streaming_fan_out_begin);
SQL_FUNCTION(streaming_mark_wal);

/* The caller goes on to watch what other sessions commit, and some of those wait for each transaction that has an id. */
static void
require_free_to_wait(const char *command)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("%s needs isolation level READ COMMITTED", command),
				errhint("Run SET default_transaction_isolation = 'read committed' first."));
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()))
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("%s cannot run in a transaction that has written", command),
				errdetail("A new replication slot would wait for this transaction."),
				errhint("Commit first."));
}

Datum
streaming_fan_out_begin(PG_FUNCTION_ARGS)
{
	char *command = psprintf("streaming.%s()", argument_text(fcinfo, 0, "function"));

	/* Either can be NULL only as the caller's argument of this name. */
	bool waits = DatumGetBool(argument_required(fcinfo, 1, "execute"));
	bool changes = DatumGetBool(argument_required(fcinfo, 2, "execute"));

	if (!superuser())
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be superuser to call %s", command),
				errdetail("A fan-out is made of subscriptions, and connects to other servers."));
	version_check(ERROR);
	if (changes)
	{
		PreventCommandIfReadOnly(command);

		/* No rollback would undo what other servers have committed. */
		PreventInTransactionBlock(true, command);
	}
	if (waits)
	{
		PreventCommandDuringRecovery(command);
		require_free_to_wait(command);
	}
	PG_RETURN_VOID();
}

/*
 * The insert position will not do: nothing may flush it for a long time, and at
 * the start of a page it is beyond the last record.  The last argument is that
 * of PostgreSQL 17.
 */
Datum
streaming_mark_wal(PG_FUNCTION_ARGS)
{
	Datum end;

	PreventCommandDuringRecovery("streaming.mark_wal()");
	end = DirectFunctionCall4(pg_logical_emit_message_text, BoolGetDatum(false), CStringGetTextDatum("streaming"),
							  CStringGetTextDatum(""), BoolGetDatum(false));
	XLogFlush(DatumGetLSN(end));
	return end;
}
