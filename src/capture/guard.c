/*
 * An event trigger that keeps DDL from hiding rows from capture.
 *
 * Dropping, renaming or replacing a capture trigger is refused, and so is a
 * table that inherits from a source.  ENABLE and DISABLE TRIGGER ALL are common
 * around bulk loads, so those succeed and the capture trigger is mended.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "runtime/compat.h"

static void
refuse_if_capture_trigger(const RangeVar *relation, const char *trigger_name)
{
	Oid relid = RangeVarGetRelid(relation, NoLock, true);
	CapturedTable *table = OidIsValid(relid) ? capture_of_trigger(relid, trigger_name) : NULL;

	if (table != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				 errmsg("cannot change trigger \"%s\" on table \"%s\"", trigger_name, get_rel_name(relid)),
				 errdetail("Streaming queries get the new rows of \"%s\" from it.", get_rel_name(table->relid)),
				 errhint("Pause a query with streaming.stop_query(). The trigger goes when streaming.drop_query() drops the table's last one.")));
}

static void
refuse_children_of_sources(void)
{
	ListCell *cell;

	foreach(cell, captured_tables())
	{
		Oid relid = ((CapturedTable *) lfirst(cell))->relid;

		if (get_rel_relkind(relid) == RELKIND_RELATION && find_inheritance_children(relid, NoLock) != NIL)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot inherit from table \"%s\"", get_rel_name(relid)),
					 errdetail("It is the source of a streaming query, which would miss the rows of its children."),
					 errhint("Use a partitioned table as the source.")));
	}
}

/* Makes a table's capture triggers fire always; returns whether one had been turned off. */
static bool
mend_triggers(Oid relid)
{
	Relation triggers = table_open(TriggerRelationId, RowExclusiveLock);
	bool was_off = false;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(triggers, TriggerRelidNameIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);
		HeapTuple mended;

		if (trigger->tgenabled == TRIGGER_FIRES_ALWAYS || capture_of_trigger(relid, NameStr(trigger->tgname)) == NULL)
			continue;
		was_off |= trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN;
		mended = heap_copytuple(tuple);
		((Form_pg_trigger) GETSTRUCT(mended))->tgenabled = TRIGGER_FIRES_ALWAYS;
		CatalogTupleUpdate(triggers, &mended->t_self, mended);
		CacheInvalidateRelcacheByRelid(relid);
	}
	systable_endscan(scan);
	table_close(triggers, RowExclusiveLock);
	return was_off;
}

static void
mend_table_and_partitions(const RangeVar *relation)
{
	Oid relid = RangeVarGetRelid(relation, NoLock, true);
	bool was_off = false;
	ListCell *cell;

	if (!OidIsValid(relid))
		return;
	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
		was_off |= mend_triggers(lfirst_oid(cell));
	if (was_off)
		ereport(NOTICE,
				(errmsg("streaming queries still get the new rows of table \"%s\"", get_rel_name(relid)),
				 errdetail("Their capture trigger stays enabled.")));
}

static void
guard_alter_table(const AlterTableStmt *statement)
{
	bool switches_triggers = false;
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		switch (command->subtype)
		{
			case AT_AddInherit:
				refuse_children_of_sources();
				break;
			case AT_DisableTrig:
			case AT_EnableReplicaTrig:
				refuse_if_capture_trigger(statement->relation, command->name);
				break;
			case AT_EnableTrig:
			case AT_EnableTrigAll:
			case AT_EnableTrigUser:
			case AT_DisableTrigAll:
			case AT_DisableTrigUser:
				switches_triggers = true;
				break;
			default:
				break;
		}
	}
	if (switches_triggers)
		mend_table_and_partitions(statement->relation);
}

static void
guard_drop_trigger(const DropStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->objects)
	{
		List *names = lfirst(cell);
		List *table = list_truncate(list_copy(names), list_length(names) - 1);

		refuse_if_capture_trigger(makeRangeVarFromNameList(table), strVal(llast(names)));
	}
}

SQL_FUNCTION(streaming_guard_capture);

Datum
streaming_guard_capture(PG_FUNCTION_ARGS)
{
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("streaming.guard_capture() must be fired as an event trigger")));
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;

	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			guard_alter_table((AlterTableStmt *) statement);
			break;
		case T_CreateStmt:
		case T_CreateForeignTableStmt:
			if (((CreateStmt *) statement)->inhRelations != NIL)
				refuse_children_of_sources();
			break;
		case T_CreateSchemaStmt:
			if (((CreateSchemaStmt *) statement)->schemaElts != NIL)
				refuse_children_of_sources();
			break;
		case T_CreateTrigStmt:
			if (((CreateTrigStmt *) statement)->replace)
				refuse_if_capture_trigger(((CreateTrigStmt *) statement)->relation,
										  ((CreateTrigStmt *) statement)->trigname);
			break;
		case T_RenameStmt:
			if (((RenameStmt *) statement)->renameType == OBJECT_TRIGGER)
				refuse_if_capture_trigger(((RenameStmt *) statement)->relation, ((RenameStmt *) statement)->subname);
			break;
		case T_DropStmt:
			if (((DropStmt *) statement)->removeType == OBJECT_TRIGGER)
				guard_drop_trigger((DropStmt *) statement);
			break;
		default:
			break;
	}
	PG_RETURN_VOID();
}
