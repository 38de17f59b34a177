/*
 * add_listener and remove_listener, and what the view of listeners reads from shared memory.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_authid.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "catalog/listener.h"
#include "catalog/version.h"
#include "runtime/query_lock.h"
#include "worker/announce.h"
#include "worker/listener.h"

/* So that one role does not take all of the server's. */
#define MAX_LISTENERS_OF_ROLE 16

SQL_FUNCTION(streaming_add_listener);
SQL_FUNCTION(streaming_remove_listener);
SQL_FUNCTION(streaming_listener_status);

/* Keeps the function from being dropped or renamed, and others from adding or removing it. */
static Oid
argument_locked_function(FunctionCallInfo fcinfo, const char *caller)
{
	Oid function = DatumGetObjectId(argument_required(fcinfo, 0, "f"));

	require_writable(caller);
	query_lock_name(psprintf("listener %u", function));
	LockDatabaseObject(ProcedureRelationId, function, 0, AccessShareLock);
	if (!SearchSysCacheExists1(PROCOID, ObjectIdGetDatum(function)))
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("function with OID %u does not exist", function));
	return function;
}

static List *
listeners_of_current_user(void)
{
	List *own = NIL;
	ListCell *cell;

	foreach(cell, listener_list())
	{
		Listener *listener = lfirst(cell);

		if (listener->role == GetUserId() && OidIsValid(listener_function(listener)))
			own = lappend(own, listener);
	}
	return own;
}

static List *
those_that_call(List *listeners, Oid function)
{
	List *found = NIL;
	ListCell *cell;

	foreach(cell, listeners)
	{
		const Listener *listener = lfirst(cell);

		if (listener_function(listener) == function && has_privs_of_role(GetUserId(), listener->role))
			found = lappend(found, lfirst(cell));
	}
	return found;
}

pg_noreturn static void
report_limit(Oid function, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("could not add listener %s", format_procedure(function)),
			errdetail_internal("%s", detail),
			errhint("Remove another with streaming.remove_listener(), or have one function call several."));
}

Datum
streaming_add_listener(PG_FUNCTION_ARGS)
{
	Oid function = argument_locked_function(fcinfo, "add_listener");
	Listener listener = {.role = GetUserId(), .name = get_func_name(function)};
	List *own = listeners_of_current_user();
	bool claimed;

	slots_require();
	listener_check_function(function);
	if (isAnyTempNamespace(get_func_namespace(function)))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("temporary function %s cannot be a listener", format_procedure(function)),
				errhint("Listeners run in a session of their own. Create the function in an ordinary schema."));
	if (those_that_call(own, function) != NIL)
	{
		ereport(NOTICE, errcode(ERRCODE_DUPLICATE_OBJECT), errmsg("%s is a listener already, skipping", format_procedure(function)));
		PG_RETURN_VOID();
	}
	if (list_length(own) >= MAX_LISTENERS_OF_ROLE)
		report_limit(function, psprintf("A role can have %d listeners in a database.", MAX_LISTENERS_OF_ROLE));

	/* A dump without the sequence's value may have brought listeners. */
	do
		listener.number = definition_next_number();
	while (listener_read(listener.number) != NULL);
	listener.settings = owner_settings_capture();
	query_lock_acquire(LISTENER_QUERY(listener.number));
	listener_store(&listener, function);

	listener_recheck_at_end(listener.number, false);
	slots_lock(LW_EXCLUSIVE);
	claimed = listener_queue_claim(listener.number, listener.role, listener.name) != NULL;
	slots_unlock();
	if (!claimed)
		report_limit(function, psprintf("The server already has %d listeners.", MAX_LISTENERS));
	PG_RETURN_VOID();
}

/* Removes the caller's own listener; failing that, those of the roles whose rights it has. */
Datum
streaming_remove_listener(PG_FUNCTION_ARGS)
{
	Oid function = argument_locked_function(fcinfo, "remove_listener");
	List *listeners = those_that_call(listeners_of_current_user(), function);
	ListCell *cell;

	if (listeners == NIL)
		listeners = those_that_call(listener_list(), function);
	if (listeners == NIL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_OBJECT),
				errmsg("%s is not a listener of role \"%s\"", format_procedure(function), GetUserNameFromId(GetUserId(), false)),
				errhint("The view streaming.listeners lists them."));
	foreach(cell, listeners)
	{
		int32 number = ((Listener *) lfirst(cell))->number;

		listener_await_backlog(number);
		listener_remove(number);
	}
	PG_RETURN_VOID();
}

/* Anyone may call this.  An error's text can quote rows, so pg_monitor does not see it. */
Datum
streaming_listener_status(PG_FUNCTION_ARGS)
{
	version_check(ERROR);

	const Listener *listener = slots != NULL ? listener_read(PG_GETARG_INT32(0)) : NULL;
	bool owns = listener != NULL && has_privs_of_role(GetUserId(), listener->role);
	ListenerStatistics seen = {0};
	const Slot *slot;
	pid_t pid = 0;

	if (listener == NULL || (!owns && !has_privs_of_role(GetUserId(), ROLE_PG_MONITOR)))
		PG_RETURN_NULL();
	slots_lock(LW_SHARED);
	slot = slot_find(MyDatabaseId, LISTENER_QUERY(listener->number));
	if (slot != NULL)
	{
		pid = slot->pid;
		seen = listener_queue_of(slot)->statistics;
	}
	slots_unlock();

	bool clean = seen.error_at == 0;
	Datum values[] = {Int32GetDatum(pid), Int64GetDatum(seen.pending), Int64GetDatum(seen.delivered),
					  Int64GetDatum(seen.failed), Int64GetDatum(seen.dropped), TimestampTzGetDatum(seen.error_at),
					  CStringGetTextDatum(unpack_sql_state(seen.sqlstate)), CStringGetTextDatum(seen.message)};
	bool nulls[] = {pid == 0, false, false, false, false, clean, clean, clean || !owns};

	PG_RETURN_DATUM(result_row(fcinfo, values, nulls, lengthof(values)));
}
