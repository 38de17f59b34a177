/*
 * A row that a user writes to a half-restored source must not be missed.
 *
 * Once our tables are loaded it is captured as usual.  Before that it is refused
 * if a restore is running.  If none is, the data may never come, as where only a
 * dump's pre-data section is used: so the writer goes on, and the query will
 * need a reset if it ever arrives.
 *
 * A view does not tell whether its source retracts, so a stand-in fires for
 * updates and deletes too.
 *
 * The restore's own rows fail the trigger's condition, and so are not queued.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "tcop/pquery.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "capture/capture.h"
#include "capture/restore.h"
#include "capture/stand_in.h"
#include "catalog/depends.h"
#include "catalog/give_up.h"
#include "catalog/own_views.h"
#include "catalog/shards.h"
#include "catalog/source.h"
#include "catalog/table.h"
#include "runtime/compat.h"

#define TRIGGER_PREFIX "streaming_restoring_"
#define FUNCTION "stand_in"

SQL_FUNCTION(streaming_is_restoring);
SQL_FUNCTION(streaming_stand_in);

extern PGDLLEXPORT Datum streaming_capture(PG_FUNCTION_ARGS);

/* What a stand-in does with the rows of one statement. */
typedef struct Duty
{
	bool captures;
	Trigger disguise; /* has the name of the capture trigger */
} Duty;

static object_access_hook_type next_access_hook;

static char *
stand_in_name(Oid view)
{
	return psprintf(TRIGGER_PREFIX "%u", view);
}

void
stand_in_create(Oid view, Oid relid)
{
	List *condition = list_make2(makeString(get_namespace_name(catalog_schema())), makeString("is_restoring"));
	char *name = stand_in_name(view);
	CreateTrigStmt *statement = capture_trigger_statement(relid, name, FUNCTION);
	ObjectAddress trigger;
	ObjectAddress owner;

	if (OidIsValid(get_trigger_oid(relid, name, true)))
		return;
	statement->events |= TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE;
	statement->whenClause =
		(Node *) makeBoolExpr(NOT_EXPR, list_make1(makeFuncCall(condition, NIL, COERCE_EXPLICIT_CALL, -1)), -1);
	trigger = CreateTriggerFiringOn(statement, NULL, relid, InvalidOid, InvalidOid, InvalidOid, InvalidOid, InvalidOid,
									NULL, false, false, TRIGGER_FIRES_ALWAYS);
	ObjectAddressSet(owner, RelationRelationId, view);
	recordDependencyOn(&trigger, &owner, DEPENDENCY_AUTO);
	CommandCounterIncrement();
}

/* InvalidOid if somebody has put the function on a table of their own. */
static Oid
view_of_stand_in(Oid relid, const char *trigger_name)
{
	Oid view;

	if (strncmp(trigger_name, TRIGGER_PREFIX, strlen(TRIGGER_PREFIX)) != 0)
		return InvalidOid;
	view = atooid(trigger_name + strlen(TRIGGER_PREFIX));
	if (strcmp(trigger_name, stand_in_name(view)) != 0)
		return InvalidOid;
	return capture_covers(own_view_source_table(view), relid) ? view : InvalidOid;
}

/* NULL until a restore has loaded it. */
static const SourceEntry *
entry_of_view(Oid view)
{
	ListCell *cell;

	foreach(cell, source_entries_of_query(own_view_query(view)))
	{
		if (((SourceEntry *) lfirst(cell))->view == view)
			return lfirst(cell);
	}
	return NULL;
}

bool
stand_ins_drop(Oid relid, int32 capture)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, capture_triggers_calling(FUNCTION))
	{
		Form_pg_trigger trigger = lfirst(cell);
		ObjectAddress address = {TriggerRelationId, trigger->oid, 0};
		const SourceEntry *entry;

		if (trigger->tgrelid != relid)
			continue;

		/* The table's other capture has a trigger of its own to come. */
		entry = entry_of_view(view_of_stand_in(relid, NameStr(trigger->tgname)));
		if (entry != NULL && entry->capture != capture && !OidIsValid(get_trigger_oid(relid, capture_trigger_name(entry->capture), true)))
			continue;
		performDeletion(&address, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		CommandCounterIncrement();
		any = true;
	}
	return any;
}

List *
stand_in_tables(void)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, capture_triggers_calling(FUNCTION))
	{
		Form_pg_trigger trigger = lfirst(cell);
		ObjectAddress address = {TriggerRelationId, trigger->oid, 0};
		ObjectAddress view = {RelationRelationId, view_of_stand_in(trigger->tgrelid, NameStr(trigger->tgname)), 0};
		const SourceEntry *entry = entry_of_view(view.objectId);

		/* A user can make such a trigger, but not its dependency.  No capture trigger will come for a table that had shards. */
		if (object_depends_on(&address, &view) && (entry == NULL || sharded_source_read(entry) == NULL))
			tables = list_append_unique_oid(tables, trigger->tgrelid);
	}
	return tables;
}

Datum
streaming_is_restoring(PG_FUNCTION_ARGS)
{
	if (fcinfo->flinfo->fn_extra == NULL && restore_is_mine())
	{
		restore_announce();
		fcinfo->flinfo->fn_extra = fcinfo->flinfo;
	}
	PG_RETURN_BOOL(fcinfo->flinfo->fn_extra != NULL);
}

static void
give_up(Oid view, Oid relid)
{
	int32 query = own_view_query(view);
	ErrorData error = {
		.sqlerrcode = ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
		.message = psprintf("rows of table \"%s\" were not captured", get_rel_name(relid)),
		.detail = "They were written while the database was half restored.",
		.hint = "Start the query over with streaming.alter_query(name, reset => true)."};

	if (give_up_read(query, NULL) == NULL)
		give_up_insert(query, &error);
}

/* Those of its stand-ins, inherited ones too.  The table need not be locked. */
static List *
views_watching(Oid relid)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	List *views = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		views = list_append_unique_oid(views, view_of_stand_in(relid, NameStr(((Form_pg_trigger) GETSTRUCT(tuple))->tgname)));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return list_delete_oid(views, InvalidOid);
}

void
stand_ins_note_change(Oid relid)
{
	ListCell *cell;

	foreach(cell, views_watching(relid))
	{
		const SourceEntry *entry = entry_of_view(lfirst_oid(cell));

		if (restore_is_mine() || (entry != NULL && !entry->retracts))
			continue;
		restore_refuse_others();
		give_up(lfirst_oid(cell), own_view_source_table(lfirst_oid(cell)));
	}
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *argument)
{
	if (next_access_hook != NULL)
		next_access_hook(access, class, object, column, argument);
	if (access == OAT_TRUNCATE)
		stand_ins_note_change(object);
}

void
stand_ins_install_hook(void)
{
	next_access_hook = object_access_hook;
	object_access_hook = on_object_access;
}

static Duty
choose_duty(const TriggerData *call)
{
	Oid view = view_of_stand_in(RelationGetRelid(call->tg_relation), call->tg_trigger->tgname);
	Oid relid = own_view_source_table(view);
	const SourceEntry *entry = OidIsValid(view) ? entry_of_view(view) : NULL;
	CapturedTable *table = entry != NULL ? captured_table_by_number(entry->capture) : NULL;
	List *sources = table != NULL ? source_entries_of_capture(table->capture) : NIL;
	Duty duty = {.disguise = *call->tg_trigger};

	if (!OidIsValid(view) || (sources != NIL && OidIsValid(get_trigger_oid(relid, capture_trigger_name(table->capture), true))))
		return duty;

	/* Some tools restore a dump's schema, and copy the data themselves. */
	if (sources == NIL || (ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_COPY))
	{
		restore_refuse_others();
		give_up(view, relid);
	}
	else if (((SourceEntry *) linitial(sources))->view == view)
	{
		/* One stand-in captures for all the table's queries. */
		duty.captures = true;
		duty.disguise.tgname = MemoryContextStrdup(TopTransactionContext, capture_trigger_name(table->capture));
	}
	return duty;
}

Datum
streaming_stand_in(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(capture, 0);
	FmgrInfo function = {0};
	Duty *duty = fcinfo->flinfo->fn_extra;
	TriggerData call;

	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("streaming.stand_in() must be fired as a trigger"));
	call = *(TriggerData *) fcinfo->context;
	if (duty == NULL)
	{
		duty = MemoryContextAlloc(fcinfo->flinfo->fn_mcxt, sizeof(Duty));
		*duty = choose_duty(&call);
		fcinfo->flinfo->fn_extra = duty;
	}
	if (!duty->captures)
		return PointerGetDatum(NULL);

	call.tg_trigger = &duty->disguise;
	InitFunctionCallInfoData(*capture, &function, 0, InvalidOid, (Node *) &call, NULL);
	return streaming_capture(capture);
}
