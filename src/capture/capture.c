/*
 * Creating and dropping what captures a table.
 *
 * The trigger is an ordinary one, which pg_dump carries.  It and the change log
 * are created as the extension's owner.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "capture/arm.h"
#include "capture/buffer.h"
#include "capture/capture.h"
#include "capture/change_log.h"
#include "capture/log_table.h"
#include "capture/shards.h"
#include "capture/truncate.h"
#include "catalog/citus.h"
#include "catalog/seal.h"
#include "catalog/table.h"
#include "catalog/view.h"

#define TRIGGER_PREFIX "streaming_capture_"

char *
capture_trigger_name(int32 capture)
{
	return psprintf(TRIGGER_PREFIX "%d", capture);
}

int16
capture_trigger_type(const CapturedTable *table)
{
	return TRIGGER_TYPE_ROW | TRIGGER_TYPE_AFTER | TRIGGER_TYPE_INSERT | (table->retracts ? TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE : 0);
}

int32
capture_number_of_trigger(const char *trigger_name)
{
	int32 capture;

	if (strncmp(trigger_name, TRIGGER_PREFIX, strlen(TRIGGER_PREFIX)) != 0)
		return 0;
	capture = (int32) strtol(trigger_name + strlen(TRIGGER_PREFIX), NULL, 10);
	return strcmp(trigger_name, capture_trigger_name(capture)) == 0 ? capture : 0;
}

/* Counts a partition that is being detached, since writers of the table may still route rows to it. */
bool
capture_covers(Oid table, Oid relid)
{
	while (relid != table && get_rel_relispartition(relid))
		relid = get_partition_parent(relid, true);
	return relid == table;
}

CapturedTable *
capture_of_trigger(Oid relid, const char *trigger_name)
{
	int32 capture = capture_number_of_trigger(trigger_name);
	CapturedTable *table = capture != 0 ? captured_table_by_number(capture) : NULL;

	return table != NULL && (capture_covers(table->relid, relid) || capture_shard_above(table, relid) != NULL) ? table : NULL;
}

List *
capture_triggers_calling(const char *function)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid function_oid = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(function),
									   PointerGetDatum(buildoidvector(NULL, 0)), ObjectIdGetDatum(catalog_schema()));
	List *triggers = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgfoid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(function_oid));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (!OidIsValid(((Form_pg_trigger) GETSTRUCT(tuple))->tgparentid))
			triggers = lappend(triggers, GETSTRUCT(heap_copytuple(tuple)));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return triggers;
}

CreateTrigStmt *
capture_trigger_statement(Oid relid, char *name, const char *function)
{
	CreateTrigStmt *trigger = makeNode(CreateTrigStmt);

	trigger->trigname = name;
	trigger->relation = makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	trigger->funcname = list_make2(makeString(get_namespace_name(catalog_schema())), makeString(pstrdup(function)));
	trigger->row = true;
	trigger->timing = TRIGGER_TYPE_AFTER;
	trigger->events = TRIGGER_TYPE_INSERT;
	return trigger;
}

static void
set_until_nest_level_ends(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static bool
has_trigger(Oid relid, int32 capture)
{
	return OidIsValid(get_trigger_oid(relid, capture_trigger_name(capture), true));
}

static void
create_log(CapturedTable *table)
{
	Oid user;
	int security;
	int nest_level;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(catalog_owner(), security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	nest_level = NewGUCNestLevel();
	set_until_nest_level_ends("search_path", "pg_catalog, pg_temp");
	set_until_nest_level_ends("default_tablespace", "");

	log_table_create(table);

	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security);

	captured_table_insert(table);
	CommandCounterIncrement();
}

/* Dumps without data, dumps of single tables and subscribers leave names that no capture has. */
static bool
number_is_taken(int32 capture, Oid relid)
{
	bool taken = log_table_name_is_taken(capture) || captured_table_by_number(capture) != NULL;
	ListCell *cell;

	foreach(cell, list_concat(find_all_inheritors(relid, NoLock, NULL), citus_tables_here(relid)))
		taken |= has_trigger(lfirst_oid(cell), capture);
	return taken;
}

CapturedTable *
capture_install(Oid relid, bool retracts)
{
	CapturedTable *table = palloc(sizeof(CapturedTable));

	do
		table->capture = (int32) change_log_next_id(catalog_relid("capture_numbers"));
	while (number_is_taken(table->capture, relid));
	table->relid = relid;
	table->retracts = retracts;
	create_log(table);
	capture_arm(table);
	return table;
}

bool
capture_create_missing(CapturedTable *table)
{
	bool lacks_log = get_rel_relkind(table->change_log) == '\0' || get_rel_relkind(table->chunk_ids) == '\0';
	bool lacks_trigger = !has_trigger(table->relid, table->capture);

	if (lacks_log)
	{
		relation_drop_if_exists(table->change_log);
		captured_table_delete(table->capture);
		CommandCounterIncrement();
		create_log(table);
	}
	if (lacks_log || lacks_trigger)
		capture_arm(table);
	return lacks_log || lacks_trigger;
}

void
capture_remove(const CapturedTable *table, bool with_triggers)
{
	ListCell *cell;

	/* Rows of outer subtransactions need their ids while the sequence is there: this one may be rolled back. */
	capture_buffer_flush(table);

	foreach(cell, with_triggers ? capture_roots(table, table->relid) : NIL)
	{
		ObjectAddress trigger = {TriggerRelationId, get_trigger_oid(lfirst_oid(cell), capture_trigger_name(table->capture), true), 0};

		if (OidIsValid(trigger.objectId))
			performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
		truncate_triggers_drop(table, lfirst_oid(cell));
	}
	captured_shards_delete(table->capture);
	log_table_remove(table->change_log, table->chunk_ids);
	captured_table_delete(table->capture);
	seals_delete(table->capture);
	CommandCounterIncrement();
}
