/*
 * An event trigger that records what stored values must know after a restore:
 * which labels of enums and attributes of row types were renamed or dropped.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_enum.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "catalog/capture.h"
#include "catalog/renames.h"
#include "runtime/compat.h"
#include "runtime/event.h"

SQL_FUNCTION(streaming_record_renames);

static void
record_label(const AlterEnumStmt *statement)
{
	Oid type = typenameTypeId(NULL, makeTypeNameFromNameList(statement->typeName));
	Oid label = GetSysCacheOid2(ENUMTYPOIDNAME, Anum_pg_enum_oid, ObjectIdGetDatum(type), CStringGetDatum(statement->newVal));

	if (captured_tables() != NIL)
		rename_record(type, label, statement->oldVal, statement->newVal);
}

static void
record_attribute(const RangeVar *relation, const char *old_name, const char *new_name)
{
	Oid relid = RangeVarGetRelid(relation, NoLock, true);
	AttrNumber attnum = get_attnum(relid, new_name != NULL ? new_name : old_name);

	if (attnum > 0 && get_rel_persistence(relid) != RELPERSISTENCE_TEMP && captured_tables() != NIL)
		rename_record(get_rel_type_id(relid), attnum - 1, old_name, new_name);
}

/* Beforehand, while the attributes have their names.  If the command fails, the records go with it. */
static void
record_drops(const AlterTableStmt *statement)
{
	ListCell *cell;

	foreach(cell, statement->cmds)
	{
		const AlterTableCmd *command = lfirst(cell);

		if (command->subtype == AT_DropColumn)
			record_attribute(statement->relation, command->name, NULL);
	}
}

Datum
streaming_record_renames(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = event_of_call(fcinfo);

	if (strcmp(event->event, "ddl_command_start") == 0)
	{
		if (IsA(event->parsetree, AlterTableStmt))
			record_drops((AlterTableStmt *) event->parsetree);
	}
	else if (IsA(event->parsetree, AlterEnumStmt) && ((AlterEnumStmt *) event->parsetree)->oldVal != NULL)
		record_label((AlterEnumStmt *) event->parsetree);
	else if (IsA(event->parsetree, RenameStmt))
	{
		const RenameStmt *rename = (RenameStmt *) event->parsetree;

		if (rename->renameType == OBJECT_ATTRIBUTE || rename->renameType == OBJECT_COLUMN)
			record_attribute(rename->relation, rename->subname, rename->newname);
	}
	PG_RETURN_VOID();
}
