/*
 * What shared memory holds about a query, for the views.  Anyone may call these,
 * so each checks the caller's right.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "catalog/version.h"
#include "runtime/compat.h"
#include "runtime/status.h"

SQL_FUNCTION(streaming_worker_status);
SQL_FUNCTION(streaming_worker_error);

static const char *const history_phases[] = {
	[HISTORY_UNKNOWN] = "", [HISTORY_COPYING] = "copying", [HISTORY_PROCESSING] = "processing", [HISTORY_DONE] = "done"};

/* pg_stat_activity hides a worker's wait event from the query's owner. */
static uint32
wait_event_of(pid_t pid)
{
	const volatile PGPROC *process = BackendPidGetProc(pid);

	return process != NULL ? process->wait_event_info : 0;
}

static bool
has_data(const Slot *slot)
{
	if (slot->pid != 0)
		return slot->data_available || slot->history.phase == HISTORY_COPYING;
	return slot->run_begun && (slot->data_available || !slot->listening);
}

static bool
read_accessible_slot(int32 query, Access access, Slot *slot)
{
	version_check(ERROR);

	Definition *definition = slot_read(query, slot) ? definition_read(query) : NULL;

	return definition != NULL && query_is_accessible(definition, access);
}

Datum
streaming_worker_status(PG_FUNCTION_ARGS)
{
	Slot slot;

	if (!read_accessible_slot(PG_GETARG_INT32(0), ACCESS_WATCH, &slot))
		PG_RETURN_NULL();

	bool in_trigger = slot.status >= STATUS_GETTING_OFFSETS && slot.status <= STATUS_CLEANING_STATE;
	pid_t lock_waiter = status_lock_waiter(&slot);
	const HistoryProgress *history = &slot.history;
	bool in_history = slot.run_begun && (history->phase == HISTORY_COPYING || history->phase == HISTORY_PROCESSING);
	Interval time_left = {.time = in_history ? history_time_left(history, GetCurrentTimestamp()) : -1};

	/* A process that has gone took the rows of its last batch along. */
	bool counts = slot.pid != 0 && history->phase != HISTORY_UNKNOWN;
	Datum values[] = {Int32GetDatum(slot.pid),
					  BoolGetDatum(slot.admitted),
					  Int32GetDatum(slot.failures),
					  CStringGetTextDatum(status_message(&slot)),
					  BoolGetDatum(has_data(&slot)),
					  BoolGetDatum(in_trigger),
					  TimestampTzGetDatum(slot.idle_at),
					  Float8GetDatum(slot.idle_ms),
					  Int32GetDatum(lock_waiter),
					  BoolGetDatum(wait_event_of(slot.pid) == WAIT_EVENT_SYNC_REP),
					  CStringGetTextDatum(history_phases[history->phase]),
					  Int64GetDatum(history->done),
					  Int64GetDatum(Max(history->total, history->done)),
					  IntervalPGetDatum(&time_left)};
	bool nulls[] = {slot.pid == 0, false, false, false, false, false, slot.idle_at == 0, slot.idle_at == 0,
					lock_waiter == 0, false, !counts, !counts, !counts, time_left.time < 0};

	PG_RETURN_DATUM(result_row(fcinfo, values, nulls, lengthof(values)));
}

/* An error's text can quote rows, so only the owner sees it. */
Datum
streaming_worker_error(PG_FUNCTION_ARGS)
{
	Slot slot;

	if (!read_accessible_slot(PG_GETARG_INT32(0), ACCESS_WATCH, &slot) || slot.failures == 0 || slot.error.sqlstate == 0)
		PG_RETURN_NULL();

	Datum values[] = {CStringGetTextDatum(unpack_sql_state(slot.error.sqlstate)), CStringGetTextDatum(slot.error.message)};
	bool nulls[] = {false, !read_accessible_slot(slot.query, ACCESS_MANAGE, &slot)};

	PG_RETURN_DATUM(result_row(fcinfo, values, nulls, lengthof(values)));
}
