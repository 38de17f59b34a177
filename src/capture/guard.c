/*
 * Event triggers that keep DDL from hiding rows from capture, or failing writers.
 *
 * Dropping, renaming or replacing a capture trigger is refused, and so is a
 * child of a source whose rows would be missed.  ENABLE and DISABLE TRIGGER ALL
 * are common around bulk loads, so those succeed and the capture trigger is
 * mended.  A change log may be moved, tuned and rewritten, but not reshaped; nor may our other tables.
 * What partitions bring to a retract source, or take from it, is in partitions.c.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "capture/arm.h"
#include "capture/capture.h"
#include "capture/gap.h"
#include "capture/partitions.h"
#include "capture/restore.h"
#include "capture/shards.h"
#include "capture/stand_in.h"
#include "capture/truncate.h"
#include "catalog/dependents.h"
#include "catalog/table.h"
#include "runtime/compat.h"
#include "runtime/event.h"

SQL_FUNCTION(streaming_guard_capture);
SQL_FUNCTION(streaming_guard_capture_early);

static char *
readers_of(const CapturedTable *table)
{
	return queries_named(queries_of_capture(table->capture));
}

static void
refuse_trigger_change(const CapturedTable *table, Oid relid, const char *trigger_name)
{
	ereport(ERROR,
			(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			 errmsg("cannot change trigger \"%s\" on table \"%s\" (%s)",
					trigger_name, get_rel_name(relid), readers_of(table)),
			 errdetail("Streaming queries get the new rows of \"%s\" from it.", get_rel_name(table->relid)),
			 errhint("Pause a query with streaming.stop_query(). The trigger goes when streaming.drop_query() drops the table's last one.")));
}

static void
refuse_if_capture_trigger(const RangeVar *relation, const char *trigger_name)
{
	Oid relid = RangeVarGetRelid(relation, NoLock, true);
	CapturedTable *table = OidIsValid(relid) ? capture_of_either_trigger(relid, trigger_name) : NULL;

	if (table != NULL)
		refuse_trigger_change(table, relid, trigger_name);
}

static void
refuse_unlogged(const CapturedTable *table, Oid under)
{
	Oid unlogged = table->retracts ? partition_find_unlogged(under) : InvalidOid;

	if (OidIsValid(unlogged))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot keep rows of \"%s\" in unlogged table \"%s\" (%s)", get_rel_name(table->relid), get_rel_name(unlogged), readers_of(table)),
				errdetail("A crash would empty it, and the results that follow its changes would keep its rows."),
				errhint("Use a logged table, or drop the queries first."));
}

static void
refuse_unseen_child(const CapturedTable *table, Oid child)
{
	ListCell *cell;

	if (get_rel_relkind(table->relid) == RELKIND_RELATION)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("cannot inherit from table \"%s\" (%s)", get_rel_name(table->relid), readers_of(table)),
				 errdetail("It is the source of a streaming query, which would miss the rows of its children."),
				 errhint("Use a partitioned table as the source.")));

	foreach(cell, find_all_inheritors(child, NoLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			ereport(ERROR,
					(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					 errmsg("cannot make foreign table \"%s\" a partition of \"%s\" (%s)",
							get_rel_name(lfirst_oid(cell)), get_rel_name(table->relid), readers_of(table)),
					 errdetail("A streaming query would miss the rows that are inserted elsewhere."),
					 errhint("Join the two in a view with UNION ALL instead.")));
	}
}

/* It goes by the child, which may now hide its parent's name, and looks at none of its siblings. */
static void
guard_new_child(const RangeVar *name, bool is_attached)
{
	Oid child = RangeVarGetRelid(name, NoLock, true);
	ListCell *cell;

	foreach(cell, partition_ancestors(child))
	{
		ListCell *table;

		foreach(table, captured_tables_of(lfirst_oid(cell)))
		{
			/* It is the shard of a source, which stays the same when it becomes a partition. */
			if (list_member_oid(capture_roots(lfirst(table), lfirst_oid(cell)), child))
				continue;
			refuse_unseen_child(lfirst(table), child);
			refuse_unlogged(lfirst(table), child);

			/* CREATE TABLE IF NOT EXISTS comes here for an old partition too. */
			capture_cover_new_partitions(lfirst(table), child, !is_attached);
			if (is_attached)
				partitions_follow_attach(lfirst(table), child);
		}
	}
}

static void
guard_attach(const RangeVar *parent, const RangeVar *partition)
{
	Oid relid = RangeVarGetRelid(parent, NoLock, true);

	/* With IF EXISTS, nothing may have happened. */
	if (!OidIsValid(relid))
		return;
	stand_ins_note_change(relid);
	guard_new_child(partition, true);
}

static void
guard_set_unlogged(const RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);
	ListCell *cell;

	foreach(cell, partition_retracting_captures(relid))
		refuse_unlogged(lfirst(cell), relid);
}

static void
guard_create_table(const Node *statement)
{
	const CreateStmt *create = (const CreateStmt *) statement;

	if ((IsA(statement, CreateStmt) || IsA(statement, CreateForeignTableStmt)) && create->inhRelations != NIL)
		guard_new_child(create->relation, false);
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

		if (trigger->tgenabled == TRIGGER_FIRES_ALWAYS || capture_of_either_trigger(relid, NameStr(trigger->tgname)) == NULL)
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
	foreach(cell, captured_tables())
	{
		const CapturedTable *table = lfirst(cell);

		if (partition_is_under(relid, table->relid))
			capture_renew_seals(table, relid);
		else if (partition_is_under(table->relid, relid))
			capture_renew_seals(table, table->relid);
	}
	if (was_off)
		ereport(NOTICE,
				(errmsg("streaming queries still get the new rows of table \"%s\"", get_rel_name(relid)),
				 errdetail("Their capture trigger stays enabled.")));
}

static bool
switches_triggers(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		switch (lfirst_node(AlterTableCmd, cell)->subtype)
		{
			case AT_EnableTrig:
			case AT_EnableAlwaysTrig:
			case AT_EnableTrigAll:
			case AT_EnableTrigUser:
			case AT_DisableTrigAll:
			case AT_DisableTrigUser:
				return true;
			default:
				break;
		}
	}
	return false;
}

static bool
is_detach(const AlterTableCmd *command)
{
	return command->subtype == AT_DetachPartition || command->subtype == AT_DetachPartitionFinalize;
}

static void
guard_alter_table(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_AddInherit)
			guard_new_child(statement->relation, false);
		else if (command->subtype == AT_AttachPartition)
			guard_attach(statement->relation, castNode(PartitionCmd, command->def)->name);
		else if (is_detach(command))
			partitions_follow_detach(statement->relation, castNode(PartitionCmd, command->def)->name);
		else if (command->subtype == AT_SetUnLogged)
			guard_set_unlogged(statement->relation);
		else if (command->subtype == AT_DisableTrig || command->subtype == AT_EnableReplicaTrig)
			refuse_if_capture_trigger(statement->relation, command->name);
	}
	if (switches_triggers(statement))
		mend_table_and_partitions(statement->relation);
}

/* The statement takes only one trigger. */
static const char *
trigger_of_drop(const DropStmt *statement)
{
	return strVal(llast((List *) linitial(statement->objects)));
}

static Oid
table_of_drop(const DropStmt *statement)
{
	List *names = linitial(statement->objects);

	return RangeVarGetRelid(makeRangeVarFromNameList(list_truncate(list_copy(names), list_length(names) - 1)), NoLock, true);
}

static CapturedTable *
capture_of_drop(const DropStmt *statement)
{
	return capture_of_either_trigger(table_of_drop(statement), trigger_of_drop(statement));
}

/*
 * pg_restore --clean is not refused, since it goes on to drop the table and its
 * queries.  But if the dump has only the table, they stay, and need the trigger.
 */
static void
guard_drop_trigger(const DropStmt *statement)
{
	CapturedTable *table = capture_of_drop(statement);

	if (table == NULL)
		return;
	if (!restore_is_mine())
		refuse_trigger_change(table, table_of_drop(statement), trigger_of_drop(statement));
	capture_put_triggers_back(table);
}

/* A leaf gets its TRUNCATE trigger from us, if it can, before the dump comes to it. */
static bool
restores_truncate_trigger(const CreateTrigStmt *statement)
{
	return truncate_number_of_trigger(statement->trigname) != 0 && restore_is_mine();
}

static void
guard_create_trigger_early(CreateTrigStmt *statement)
{
	CapturedTable *table;

	if (!restores_truncate_trigger(statement))
		return;
	statement->replace = true;
	table = capture_of_either_trigger(RangeVarGetRelid(statement->relation, NoLock, true), statement->trigname);
	if (table != NULL)
		capture_check_seals(table);
}

static void
guard_create_trigger(const CreateTrigStmt *statement)
{
	if (restores_truncate_trigger(statement))
		mend_table_and_partitions(statement->relation);
	else if (statement->replace)
		refuse_if_capture_trigger(statement->relation, statement->trigname);
}

Datum
streaming_guard_capture(PG_FUNCTION_ARGS)
{
	Node *statement = event_of_call(fcinfo)->parsetree;
	ListCell *cell;

	switch (nodeTag(statement))
	{
		case T_AlterTableStmt:
			guard_alter_table((AlterTableStmt *) statement);
			break;
		case T_CreateSchemaStmt:
			foreach(cell, ((CreateSchemaStmt *) statement)->schemaElts)
				guard_create_table(lfirst(cell));
			break;
		case T_CreateTrigStmt:
			guard_create_trigger((CreateTrigStmt *) statement);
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
			guard_create_table(statement);
			break;
	}
	PG_RETURN_VOID();
}

/* Also for a log's sequence, and the row type of all logs. */
static void
refuse_if_change_log(const RangeVar *relation)
{
	Oid relid = RangeVarGetRelid(relation, NoLock, true);
	ListCell *cell;

	if (!OidIsValid(relid))
		return;
	foreach(cell, captured_tables())
	{
		const CapturedTable *table = lfirst(cell);

		if (relid == table->change_log || relid == table->chunk_ids || relid == catalog_relid("change_chunk"))
			ereport(ERROR,
					(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					 errmsg("cannot change \"%s\" in this way (%s)", get_rel_name(relid), readers_of(table)),
					 errdetail("The writers of table \"%s\" need it as it is.", get_rel_name(table->relid)),
					 errhint("A change log goes when streaming.drop_query() drops its table's last query.")));
	}
}

/* The library takes their rows apart by position. */
static void
refuse_if_own_table(const RangeVar *relation)
{
	Oid relid = RangeVarGetRelid(relation, NoLock, true);
	Oid extension = OidIsValid(relid) && !creating_extension ? getExtensionOfObject(RelationRelationId, relid) : InvalidOid;

	if (OidIsValid(extension) && extension == get_extension_oid("streaming", true))
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change the columns of \"%s\", which is part of extension \"streaming\"", get_rel_name(relid)),
				errhint("Keep further columns in a table of your own."));
}

/* A restore adds a log's primary key. */
static bool
would_harm_log(const AlterTableCmd *command)
{
	switch (command->subtype)
	{
		case AT_AddIdentity:
		case AT_DropOf:
		case AT_SetUnLogged:
		case AT_SetAccessMethod:
			return true;
		case AT_AddConstraint:
			return castNode(Constraint, command->def)->contype != CONSTR_PRIMARY;
		default:
			return changes_columns(command);
	}
}

static void
guard_alter_table_early(const AlterTableStmt *statement)
{
	ListCell *cell;
	Oid relid;

	foreach(cell, statement->cmds)
	{
		if (would_harm_log(lfirst(cell)))
			refuse_if_change_log(statement->relation);
		if (changes_columns(lfirst(cell)))
			refuse_if_own_table(statement->relation);
		if (is_detach(lfirst(cell)))
			partitions_prepare_detach(statement->relation);
	}
	if (!switches_triggers(statement))
		return;

	relid = RangeVarGetRelid(statement->relation, NoLock, true);
	foreach(cell, captured_tables())
	{
		const CapturedTable *table = lfirst(cell);

		if (partition_is_under(relid, table->relid) || partition_is_under(table->relid, relid))
			capture_check_seals(table);
	}
}

/* CREATE INDEX CONCURRENTLY could not be undone at its end. */
Datum
streaming_guard_capture_early(PG_FUNCTION_ARGS)
{
	Node *statement = event_of_call(fcinfo)->parsetree;

	if (IsA(statement, AlterTableStmt))
		guard_alter_table_early((AlterTableStmt *) statement);
	else if (IsA(statement, IndexStmt))
		refuse_if_change_log(((IndexStmt *) statement)->relation);
	else if (IsA(statement, DropStmt) && ((DropStmt *) statement)->removeType == OBJECT_TRIGGER)
	{
		CapturedTable *table = restore_is_mine() ? capture_of_drop((DropStmt *) statement) : NULL;

		if (table != NULL)
			capture_check_seals(table);
	}
	else if (IsA(statement, DropStmt) || IsA(statement, DropOwnedStmt))
		partitions_prepare_drop(statement);
	else if (IsA(statement, CreateTrigStmt))
		guard_create_trigger_early((CreateTrigStmt *) statement);
	else if (IsA(statement, AlterSeqStmt))
	{
		ListCell *cell;

		/* A restore gives a sequence to its log. */
		foreach(cell, ((AlterSeqStmt *) statement)->options)
		{
			if (strcmp(lfirst_node(DefElem, cell)->defname, "owned_by") != 0)
				refuse_if_change_log(((AlterSeqStmt *) statement)->sequence);
		}
	}
	PG_RETURN_VOID();
}
