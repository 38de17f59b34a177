/*
 * Reading the arguments that the SQL functions share, and checking rights.
 */
#include "postgres.h"

#include "catalog/pg_authid.h"
#include "common/int.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/citus_guard.h"
#include "catalog/version.h"
#include "runtime/query_lock.h"
#include "runtime/user_input.h"
#include "worker/control.h"
#include "worker/options.h"

Datum
argument_required(FunctionCallInfo fcinfo, int position, const char *name)
{
	if (PG_ARGISNULL(position))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be null", name));
	return PG_GETARG_DATUM(position);
}

char *
argument_text(FunctionCallInfo fcinfo, int position, const char *name)
{
	return TextDatumGetCString(argument_required(fcinfo, position, name));
}

TimestampTz
argument_deadline(FunctionCallInfo fcinfo, int position)
{
	TimestampTz deadline;
	int64 timeout;

	if (PG_ARGISNULL(position))
		return NO_DEADLINE;
	timeout = interval_microseconds(PG_GETARG_INTERVAL_P(position));
	if (timeout < 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("timeout must not be negative"),
				errhint("Pass NULL to wait without a limit."));
	return pg_add_s64_overflow(GetCurrentTimestamp(), timeout, &deadline) ? NO_DEADLINE : deadline;
}

void
report_missing_query(const char *name)
{
	citus_guard_missing_query(name);
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("streaming query \"%s\" does not exist", name),
			errhint("Names are case-sensitive. The view streaming.queries lists them."));
}

bool
query_is_accessible(const Definition *definition, Access access)
{
	return has_privs_of_role(GetUserId(), definition_owner(definition)) ||
		   (access == ACCESS_WATCH && has_privs_of_role(GetUserId(), ROLE_PG_MONITOR));
}

static Definition *
find_query(const char *name, Access access, bool missing_ok)
{
	version_check(ERROR);

	Definition *definition = definition_find(name);

	if (definition == NULL && !missing_ok)
		report_missing_query(name);

	/* The query may be newer than what this session has cached. */
	AcceptInvalidationMessages();
	if (definition != NULL && !query_is_accessible(definition, access))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of streaming query \"%s\"", name),
				access == ACCESS_WATCH ? errhint("Members of pg_monitor may also watch it.") : 0);
	return definition;
}

Definition *
argument_query(FunctionCallInfo fcinfo, Access access)
{
	return find_query(argument_text(fcinfo, 0, "name"), access, false);
}

Definition *
argument_locked_query(FunctionCallInfo fcinfo, const char *function, TimestampTz deadline, bool missing_ok)
{
	const char *name = argument_text(fcinfo, 0, "name");
	int32 locked = 0;

	require_writable(function);

	/* While we wait for the lock, the name may come to mean another query, or none. */
	for (;;)
	{
		Definition *definition = find_query(name, ACCESS_MANAGE, missing_ok);

		if (definition == NULL || definition->query == locked)
			return definition;
		control_lock(definition, deadline);
		locked = definition->query;
	}
}

void
require_writable(const char *function)
{
	char *command = psprintf("streaming.%s()", function);

	PreventCommandDuringRecovery(command);
	PreventCommandIfReadOnly(command);
	version_check(ERROR);
}

void
require_committed_for_wait(const Definition *definition)
{
	if (query_lock_is_mine(definition->query))
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("cannot wait for streaming query \"%s\" in the transaction that changed it", definition->name),
				errdetail("The change takes effect when this transaction commits."),
				errhint("Commit first. Statements that are sent as one string share a transaction."));
}

Datum
uuid_datum(const pg_uuid_t *uuid)
{
	return UUIDPGetDatum(memcpy(palloc(sizeof(pg_uuid_t)), uuid, sizeof(pg_uuid_t)));
}
