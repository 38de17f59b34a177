/*
 * streaming.remove_leftovers().
 *
 * A dump without data brings the views, logs and triggers of queries, but not
 * the queries.  They stay until they are asked to go, since the data may follow.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "capture/capture.h"
#include "capture/log_table.h"
#include "capture/restore.h"
#include "capture/truncate.h"
#include "catalog/definition.h"
#include "catalog/give_up.h"
#include "catalog/own_views.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "runtime/compat.h"

SQL_FUNCTION(streaming_remove_leftovers);

static void
report(ReturnSetInfo *result, Oid class, Oid object)
{
	ObjectAddress address = {class, object, 0};
	char *description = getObjectDescription(&address, true);
	Datum value = description != NULL ? CStringGetTextDatum(description) : 0;
	bool isnull = false;

	if (description != NULL)
		tuplestore_putvalues(result->setResult, result->setDesc, &value, &isnull);
}

static void
remove_views(ReturnSetInfo *result)
{
	ListCell *cell;

	foreach(cell, own_views())
	{
		int32 query = own_view_query(lfirst_oid(cell));

		if (query == 0 || definition_read(query) != NULL)
			continue;
		report(result, RelationRelationId, lfirst_oid(cell));
		give_up_delete(query);
		relation_drop_if_exists(lfirst_oid(cell));
	}
}

static void
remove_triggers(ReturnSetInfo *result)
{
	ListCell *cell;

	foreach(cell, list_concat(capture_triggers_calling(CAPTURE_FUNCTION), capture_triggers_calling(TRUNCATE_FUNCTION)))
	{
		Form_pg_trigger trigger = lfirst(cell);
		ObjectAddress address = {TriggerRelationId, trigger->oid, 0};

		if (capture_of_either_trigger(trigger->tgrelid, NameStr(trigger->tgname)) != NULL)
			continue;
		report(result, TriggerRelationId, trigger->oid);
		performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
	}
}

static void
remove_logs(ReturnSetInfo *result)
{
	List *logs = log_tables();
	ListCell *cell;

	foreach(cell, captured_tables())
		logs = list_delete_oid(logs, ((CapturedTable *) lfirst(cell))->change_log);
	foreach(cell, logs)
	{
		if (log_table_is_subscribed(lfirst_oid(cell)))
			continue;
		report(result, RelationRelationId, lfirst_oid(cell));
		log_table_remove(lfirst_oid(cell), log_table_sequence(lfirst_oid(cell)));
	}
}

Datum
streaming_remove_leftovers(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	require_writable("remove_leftovers");
	if (!has_privs_of_role(GetUserId(), catalog_owner()))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of extension \"streaming\""));
	restore_refuse_others();

	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	remove_views(result);
	remove_triggers(result);
	remove_logs(result);
	return (Datum) 0;
}
