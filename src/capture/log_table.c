/*
 * A change log is an ordinary table, which pg_dump carries.
 *
 * Its sequence is a member of the extension, which pg_dump leaves out.  A dumped
 * value would be set at any time during a parallel restore, and by a restore over
 * a live database would be set back, so that rows were taken for read.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "capture/log_table.h"
#include "catalog/subscription.h"
#include "catalog/table.h"
#include "catalog/view.h"

#define LOG_NAME "change_log_%d"
#define SEQUENCE_NAME "%s_ids"
#define ROW_TYPE "change_chunk"

static void
run_commands(const char *commands)
{
	if (SPI_connect() != SPI_OK_CONNECT || SPI_execute(commands, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run \"%s\"", commands);
	SPI_finish();
}

bool
log_table_name_is_taken(int32 capture)
{
	char *log = psprintf(LOG_NAME, capture);

	return OidIsValid(catalog_relid(log)) || OidIsValid(catalog_relid(psprintf(SEQUENCE_NAME, log)));
}

Oid
log_table_sequence(Oid log)
{
	return catalog_relid(psprintf(SEQUENCE_NAME, get_rel_name(log)));
}

/* One that is there already has outlived its log, and is above all ids that were drawn from it. */
static void
provide_sequence(Oid log, int64 last_id)
{
	char *name = catalog_qualified_name(psprintf(SEQUENCE_NAME, get_rel_name(log)));
	ObjectAddress sequence;
	ObjectAddress extension;

	if (!OidIsValid(log_table_sequence(log)))
	{
		run_commands(psprintf("CREATE SEQUENCE %s", name));
		ObjectAddressSet(sequence, RelationRelationId, log_table_sequence(log));
		ObjectAddressSet(extension, ExtensionRelationId, get_extension_oid("streaming", false));
		recordDependencyOn(&sequence, &extension, DEPENDENCY_EXTENSION);
		relation_revoke_all(sequence.objectId);
		CommandCounterIncrement();
	}
	if (last_id > 0)
		DirectFunctionCall2(setval_oid, ObjectIdGetDatum(log_table_sequence(log)), Int64GetDatum(last_id));
}

void
log_table_create(CapturedTable *table)
{
	char *log = psprintf(LOG_NAME, table->capture);
	char *name = catalog_qualified_name(log);

	/* It is a queue: vacuumed early and at full speed, and never analyzed. */
	run_commands(psprintf("CREATE TABLE %s OF %s "
						  "(PRIMARY KEY (id) INCLUDE (row_count), row_count NOT NULL, written_at NOT NULL, data NOT NULL) "
						  "USING heap WITH (toast_tuple_target = 8160, autovacuum_vacuum_scale_factor = 0.02, "
						  "autovacuum_vacuum_cost_delay = 0, autovacuum_analyze_threshold = 2000000000);"
						  "CREATE TRIGGER " VET_TRIGGER " BEFORE INSERT OR UPDATE OR DELETE ON %s "
						  "FOR EACH ROW EXECUTE FUNCTION %s();"
						  "ALTER TABLE %s ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0, "
						  "ENABLE ALWAYS TRIGGER " VET_TRIGGER,
						  name, catalog_qualified_name(ROW_TYPE), name, catalog_qualified_name("vet_row"), name));
	table->change_log = catalog_relid(log);
	relation_revoke_all(table->change_log);
	provide_sequence(table->change_log, 0);
	table->chunk_ids = log_table_sequence(table->change_log);
}

/* No chunk takes as little as a microsecond, so the clock is above every id in the dump. */
void
log_table_note_restored(Oid log)
{
	relation_revoke_all(log);
	provide_sequence(log, GetCurrentTimestamp());
}

bool
log_table_is_subscribed(Oid log)
{
	return feeds_of_relation(log) != NIL;
}

void
log_table_remove(Oid log, Oid sequence)
{
	/* The publisher has a log of the same name. */
	if (log_table_is_subscribed(log))
	{
		Relation relation = table_open(log, AccessExclusiveLock);
		CatalogKeys all = {0};

		catalog_delete_matching(relation, &all);
		table_close(relation, NoLock);
	}
	else
		relation_drop_if_exists(log);

	if (get_rel_relkind(sequence) == RELKIND_SEQUENCE)
	{
		deleteDependencyRecordsForClass(RelationRelationId, sequence, ExtensionRelationId, DEPENDENCY_EXTENSION);
		CommandCounterIncrement();
		relation_drop_if_exists(sequence);
	}
}

List *
log_tables(void)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	List *logs = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(TypeRelationId));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_rel_type_id(catalog_relid(ROW_TYPE))));
	scan = systable_beginscan(dependencies, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependent = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependent->classid == RelationRelationId && dependent->objsubid == 0 &&
			get_rel_relkind(dependent->objid) == RELKIND_RELATION && get_rel_namespace(dependent->objid) == catalog_schema())
			logs = lappend_oid(logs, dependent->objid);
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return logs;
}
