/*
 * What shared memory holds about a query, for the views.  Anyone may call these,
 * so each checks the caller's right.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "runtime/compat.h"
#include "runtime/slot.h"

SQL_FUNCTION(streaming_worker_status);
SQL_FUNCTION(streaming_worker_error);

/* Spark's, where it has one. */
static const char *const status_messages[] = {
	[STATUS_NO_WORKER] = "Waiting for a worker",
	[STATUS_NO_PROCESS_FREE] = "Waiting for a free worker slot: max_worker_processes or streaming.max_workers leaves none",
	[STATUS_AWAITING_TURN] = "Waiting for a free worker slot: other queries use all that max_worker_processes and streaming.max_workers allow",
	[STATUS_RESTING] = "Waiting for data to arrive; gave up its worker slot to another query",
	[STATUS_BACKING_OFF] = "Waiting to retry after an error",
	[STATUS_DATABASE_CLOSED] = "Waiting for the database to allow connections",
	[STATUS_DATABASE_RESERVED] = "Waiting for a command that copies, moves, renames or drops the database",
	[STATUS_CONNECTING] = "Initializing StreamExecution",
	[STATUS_AWAITING_COMMIT] = "Initializing StreamExecution",
	[STATUS_INITIALIZING] = "Initializing sources",
	[STATUS_GETTING_OFFSETS] = "Getting offsets from sources",
	[STATUS_WRITING_OFFSETS] = "Writing offsets to log",
	[STATUS_PROCESSING] = "Processing new data",
	[STATUS_CLEANING_STATE] = "No new data but cleaning up state",
	[STATUS_AWAITING_DATA] = "Waiting for data to arrive",
	[STATUS_AWAITING_TRIGGER] = "Waiting for next trigger"};

static const char *
status_message(const Slot *slot)
{
	if (slot->status == STATUS_RESTING && slot->rest.interval > 0)
		return "Waiting for next trigger; gave up its worker slot to another query";
	if (slot->status == STATUS_AWAITING_TURN && slot->turn.lost_to_lock)
		return "Waiting for a lock that another session holds; gave up its worker slot to another query";
	return status_messages[slot->status];
}

static bool
read_accessible_slot(int32 query, Access access, Slot *slot)
{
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
	Datum values[] = {Int32GetDatum(slot.pid),
					  BoolGetDatum(slot.admitted),
					  Int32GetDatum(slot.failures),
					  CStringGetTextDatum(status_message(&slot)),
					  BoolGetDatum(slot.pid != 0 ? slot.data_available : slot.run_begun && (slot.data_available || !slot.listening)),
					  BoolGetDatum(in_trigger),
					  TimestampTzGetDatum(slot.idle_at),
					  Float8GetDatum(slot.idle_ms)};
	bool nulls[] = {slot.pid == 0, false, false, false, false, false, slot.idle_at == 0, slot.idle_at == 0};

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
