/*
 * Creating and dropping what captures a table.
 *
 * The trigger, change log and sequence are ordinary objects, which pg_dump
 * carries.  They are created as the extension's owner, who owns the last two.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "capture/buffer.h"
#include "capture/capture.h"
#include "capture/change_log.h"
#include "capture/gap.h"
#include "catalog/seal.h"
#include "catalog/table.h"
#include "catalog/view.h"

#define TRIGGER_PREFIX "streaming_capture_"

char *
capture_trigger_name(int32 capture)
{
	return psprintf(TRIGGER_PREFIX "%d", capture);
}

/* Counts a partition that is being detached, since writers of the table may still route rows to it. */
static bool
is_part_of(Oid relid, Oid table)
{
	while (relid != table && get_rel_relispartition(relid))
		relid = get_partition_parent(relid, true);
	return relid == table;
}

CapturedTable *
capture_of_trigger(Oid relid, const char *trigger_name)
{
	CapturedTable *table;

	if (strncmp(trigger_name, TRIGGER_PREFIX, strlen(TRIGGER_PREFIX)) != 0)
		return NULL;
	table = captured_table_by_number((int32) strtol(trigger_name + strlen(TRIGGER_PREFIX), NULL, 10));
	if (table == NULL || strcmp(trigger_name, capture_trigger_name(table->capture)) != 0)
		return NULL;
	return is_part_of(relid, table->relid) ? table : NULL;
}

static void
set_until_nest_level_ends(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

static void
create_change_log(CapturedTable *table)
{
	char *log = psprintf("change_log_%d", table->capture);
	char *sequence = psprintf("%s_ids", log);
	char *schema = get_namespace_name(catalog_schema());
	char *qualified = quote_qualified_identifier(schema, log);
	char *commands =
		psprintf("CREATE TABLE %s OF %s "
				 "(PRIMARY KEY (id), row_count NOT NULL, written_at NOT NULL, data NOT NULL) "
				 "USING heap WITH (toast_tuple_target = 8160);"
				 "ALTER TABLE %s ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0;"
				 "CREATE SEQUENCE %s OWNED BY %s.id",
				 qualified, quote_qualified_identifier(schema, "change_chunk"), qualified,
				 quote_qualified_identifier(schema, sequence), qualified);

	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(commands, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not create change log \"%s\"", log);
	SPI_finish();
	table->change_log = catalog_relid(log);
	table->chunk_ids = catalog_relid(sequence);
	relation_revoke_all(table->change_log);
	relation_revoke_all(table->chunk_ids);
}

static void
create_trigger(const CapturedTable *table)
{
	CreateTrigStmt *trigger = makeNode(CreateTrigStmt);

	trigger->trigname = capture_trigger_name(table->capture);
	trigger->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(table->relid)), get_rel_name(table->relid), -1);
	trigger->funcname = list_make2(makeString(get_namespace_name(catalog_schema())), makeString("capture"));
	trigger->row = true;
	trigger->timing = TRIGGER_TYPE_AFTER;
	trigger->events = TRIGGER_TYPE_INSERT;
	CreateTriggerFiringOn(trigger, NULL, table->relid, InvalidOid, InvalidOid, InvalidOid, InvalidOid, InvalidOid,
						  NULL, false, false, TRIGGER_FIRES_ALWAYS);
}

CapturedTable *
capture_install(Oid relid)
{
	CapturedTable *table = palloc(sizeof(CapturedTable));
	Oid user;
	int security;
	int nest_level;

	table->capture = (int32) change_log_next_id(catalog_relid("capture_numbers"));
	table->relid = relid;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(catalog_owner(), security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_RESTRICTED_OPERATION);
	nest_level = NewGUCNestLevel();
	set_until_nest_level_ends("search_path", "pg_catalog, pg_temp");
	set_until_nest_level_ends("default_tablespace", "");

	create_change_log(table);
	create_trigger(table);

	AtEOXact_GUC(false, nest_level);
	SetUserIdAndSecContext(user, security);

	captured_table_insert(table);
	CommandCounterIncrement();
	capture_arm(table);
	return table;
}

void
capture_remove(const CapturedTable *table)
{
	ObjectAddress trigger = {.classId = TriggerRelationId};

	/* Rows of outer subtransactions need their ids while the sequence is there: this one may be rolled back. */
	capture_buffer_flush(table);

	trigger.objectId = get_trigger_oid(table->relid, capture_trigger_name(table->capture), true);
	if (OidIsValid(trigger.objectId))
		performDeletion(&trigger, DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	relation_drop_if_exists(table->change_log);
	captured_table_delete(table->capture);
	seals_delete(table->capture);
	CommandCounterIncrement();
}
