/*
 * Calls the guards of sql/install/83_fan_out_guard.sql, in a database that takes
 * part in a fan-out.  They read tables that the caller may not.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_publication.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "api/fan_out_guard.h"
#include "catalog/table.h"
#include "runtime/event.h"

#define LINK_PREFIX "fan_out_"
#define LINK_DIGITS 12

SQL_FUNCTION(streaming_guard_fan_outs);

/* Both ends of a link have publications that bear its name.  NULL if there is none. */
static char *
any_link(void)
{
	Relation catalog = table_open(PublicationRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	size_t prefix = strlen(LINK_PREFIX);
	char *link = NULL;
	HeapTuple tuple;

	while (link == NULL && (tuple = systable_getnext(scan)) != NULL)
	{
		const char *name = NameStr(((Form_pg_publication) GETSTRUCT(tuple))->pubname);

		if (strncmp(name, LINK_PREFIX, prefix) == 0 && strspn(name + prefix, "0123456789abcdef") == LINK_DIGITS)
			link = pnstrdup(name, prefix + LINK_DIGITS);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return link;
}

static void
call_guard(const char *function, const char *first, const char *second)
{
	Oid types[] = {TEXTOID, TEXTOID};
	Datum values[] = {CStringGetTextDatum(first), CStringGetTextDatum(second)};
	Oid caller;
	int context;

	if (any_link() == NULL)
		return;
	GetUserIdAndSecContext(&caller, &context);
	SetUserIdAndSecContext(catalog_owner(), context | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	SPI_connect();
	if (SPI_execute_with_args(psprintf("SELECT streaming.%s($1, $2)", function), lengthof(types), types, values, NULL, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not call streaming.%s()", function);
	SPI_finish();
	SetUserIdAndSecContext(caller, context);
}

void
fan_out_guard_query(const Definition *definition, const char *action)
{
	call_guard("fan_out_guard_query", definition->name, action);
}

void
fan_out_guard_extension(void)
{
	const char *link = any_link();

	if (link != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop extension \"streaming\" while this database takes part in a fan-out"),
				errdetail("Its subscriptions and replication slots would stay."),
				errhint("Call streaming.drop_fan_out() on the origin. If that is gone, run SELECT streaming.drop_fan_out_link('%s') here.", link));
}

Datum
streaming_guard_fan_outs(PG_FUNCTION_ARGS)
{
	const EventTriggerData *call = event_of_call(fcinfo);

	call_guard("fan_out_guard_ddl", call->event, GetCommandTagName(call->tag));
	PG_RETURN_VOID();
}
