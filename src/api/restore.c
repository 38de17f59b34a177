/*
 * Event triggers that give restored objects what a dump does not carry.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/arm.h"
#include "capture/capture.h"
#include "capture/log_table.h"
#include "capture/restore.h"
#include "capture/stand_in.h"
#include "capture/truncate.h"
#include "catalog/definition.h"
#include "catalog/depends.h"
#include "catalog/own_views.h"
#include "catalog/table.h"
#include "catalog/view.h"
#include "runtime/compat.h"
#include "runtime/event.h"

SQL_FUNCTION(streaming_follow_restore);
SQL_FUNCTION(streaming_claim_views);

/* A session that has created the views loads all data before it creates a trigger. */
static bool restores_in_order;

static void
enable_always(Oid relid, const char *trigger_name)
{
	char *command = psprintf("ALTER TABLE %s ENABLE ALWAYS TRIGGER %s",
							 relation_qualified_name(relid),
							 quote_identifier(trigger_name));

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(command, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run \"%s\"", command);
	SPI_finish();
}

/* The guard looks after a capture trigger only once its rows in our tables are loaded. */
static bool
must_fire_always(Oid relid, const char *trigger_name)
{
	if (get_rel_namespace(relid) == catalog_schema())
		return strcmp(trigger_name, VET_TRIGGER) == 0;
	return (capture_number_of_trigger(trigger_name) != 0 || truncate_number_of_trigger(trigger_name) != 0) &&
		   capture_of_either_trigger(relid, trigger_name) == NULL;
}

/* --disable-triggers turns ours off, and then leaves them to fire on origin only. */
static void
follow_alter_table(const AlterTableStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	char kind = get_rel_relkind(relid);
	char *mended = NULL;
	Relation relation;

	if ((kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		(get_rel_namespace(relid) != catalog_schema() && !restore_is_mine()))
		return;
	relation = relation_open(relid, AccessShareLock);
	for (int i = 0; relation->trigdesc != NULL && i < relation->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &relation->trigdesc->triggers[i];

		if (trigger->tgenabled != TRIGGER_FIRES_ALWAYS && must_fire_always(relid, trigger->tgname))
			mended = pstrdup(trigger->tgname);
	}
	relation_close(relation, NoLock);

	/* That comes here again, for any other. */
	if (mended != NULL)
		enable_always(relid, mended);
}

static void
follow_create_view(const ViewStmt *statement)
{
	Oid view = RangeVarGetRelid(statement->view, NoLock, true);
	Oid source;

	if (own_view_query(view) == 0 || statement->replace)
		return;
	relation_revoke_all(view);
	source = own_view_source_table(view);

	/* Beside live queries the dump's will be refused, and the rows that it loads are new ones. */
	if (!OidIsValid(source) || definition_list() != NIL)
		return;
	restore_announce();
	restores_in_order = true;
	stand_in_create(view, source);
}

static void
follow_create_table(const CreateStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);

	if (list_member_oid(log_tables(), relid))
		log_table_note_restored(relid);
}

static void
follow_create_trigger(const CreateTrigStmt *statement)
{
	Oid relid = RangeVarGetRelid(statement->relation, NoLock, true);
	int32 capture = capture_number_of_trigger(statement->trigname);
	CapturedTable *table;

	if (capture == 0 || !stand_ins_drop(relid, capture))
		return;
	enable_always(relid, statement->trigname);

	/* The leaves' own triggers may come much later. */
	table = capture_of_trigger(relid, statement->trigname);
	if (table != NULL && table->retracts)
		capture_put_triggers_back(table);
	if (restores_in_order && stand_in_tables() == NIL)
	{
		restore_withdraw();
		restores_in_order = false;
	}
	else
		restore_announce();
}

Datum
streaming_follow_restore(PG_FUNCTION_ARGS)
{
	Node *statement = event_of_call(fcinfo)->parsetree;

	if (IsBinaryUpgrade)
		PG_RETURN_VOID();
	if (IsA(statement, AlterTableStmt))
		follow_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, ViewStmt) && restore_is_mine())
		follow_create_view((ViewStmt *) statement);
	else if (IsA(statement, CreateStmt) && restore_is_mine())
		follow_create_table((CreateStmt *) statement);
	else if (IsA(statement, CreateTrigStmt) && restore_is_mine())
		follow_create_trigger((CreateTrigStmt *) statement);
	PG_RETURN_VOID();
}

/* Not as they are created, since pg_upgrade fires no event trigger of ours then. */
Datum
streaming_claim_views(PG_FUNCTION_ARGS)
{
	ObjectAddress extension;
	ListCell *cell;

	(void) event_of_call(fcinfo);
	if (!has_privs_of_role(GetUserId(), catalog_owner()))
		PG_RETURN_VOID();
	ObjectAddressSet(extension, ExtensionRelationId, get_extension_oid("streaming", false));
	foreach(cell, own_views())
	{
		ObjectAddress view = {RelationRelationId, lfirst_oid(cell), 0};

		if (!object_depends_on(&view, &extension))
			recordDependencyOn(&view, &extension, DEPENDENCY_NORMAL);
	}
	CommandCounterIncrement();
	PG_RETURN_VOID();
}
