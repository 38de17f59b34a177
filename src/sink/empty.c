/*
 * Emptying a sink for a reset.
 *
 * TRUNCATE would block readers, show older snapshots an empty table, and be
 * refused for a table that foreign keys refer to.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "catalog/citus.h"
#include "catalog/view.h"
#include "runtime/owner.h"
#include "sink/empty.h"

static bool
has_own_rows(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	bool found = table->rd_rel->relkind == RELKIND_FOREIGN_TABLE;

	if (table->rd_rel->relkind == RELKIND_RELATION)
	{
		Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
		TupleTableSlot *slot = table_slot_create(table, NULL);
		TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);

		found = table_scan_getnextslot(scan, ForwardScanDirection, slot);
		ExecDropSingleTupleTableSlot(slot);
		table_endscan(scan);
		UnregisterSnapshot(snapshot);
	}
	table_close(table, NoLock);
	return found;
}

static bool
has_rows(Oid relid)
{
	ListCell *cell;

	LockRelationOid(relid, RowExclusiveLock);
	foreach(cell, find_all_inheritors(relid, RowExclusiveLock, NULL))
	{
		if (has_own_rows(lfirst_oid(cell)))
			return true;
	}
	return false;
}

bool
sink_table_is_empty_here(Oid relid)
{
	ListCell *cell;

	LockRelationOid(relid, RowExclusiveLock);
	foreach(cell, citus_tables_here(relid))
	{
		if (has_rows(lfirst_oid(cell)))
			return false;
	}
	return true;
}

/* As the table's owner, since whoever appends needs no right to read. */
static bool
shards_are_empty(Oid relid)
{
	Relation table = table_open(relid, RowExclusiveLock);
	OwnerScope scope = owner_enter_unasked(table->rd_rel->relowner);
	bool is_empty;

	table_close(table, NoLock);
	SPI_connect();
	if (SPI_execute(psprintf("SELECT FROM %s LIMIT 1", relation_qualified_name(relid)), false, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not read table \"%s\"", get_rel_name(relid));
	is_empty = SPI_processed == 0;
	SPI_finish();
	owner_leave(&scope);
	return is_empty;
}

bool
sink_table_is_empty(Oid relid)
{
	return citus_manages(relid) ? shards_are_empty(relid) : sink_table_is_empty_here(relid);
}

static bool
has_rule_or_delete_trigger(Oid relid)
{
	bool found = false;
	ListCell *cell;

	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		found |= table->rd_rules != NULL || (table->trigdesc != NULL && table->trigdesc->trig_delete_before_row);
		table_close(table, NoLock);
	}
	return found;
}

void
sink_table_empty(Oid relid, const char *noun)
{
	char *name = relation_qualified_name(relid);
	SPIPlanPtr plan;

	if (pg_class_aclcheck(relid, GetUserId(), ACL_DELETE) != ACLCHECK_OK)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied to empty %s \"%s\"", noun, get_rel_name(relid)),
				errhint("Grant DELETE on the table to role \"%s\", or empty it first.", GetUserNameFromId(GetUserId(), false)));

	SPI_connect();
	plan = SPI_prepare(psprintf("DELETE FROM %s", name), 0, NULL);
	if (plan == NULL || SPI_execute_snapshot(plan, NULL, NULL, GetLatestSnapshot(), InvalidSnapshot, false, true, 0) < 0)
		elog(ERROR, "could not empty table %s", name);
	SPI_finish();

	/* A policy, a rule or a trigger skips rows in silence, and they would be written twice. */
	CommandCounterIncrement();
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED && !sink_table_is_empty(relid))
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security keeps %s \"%s\" from being emptied", noun, get_rel_name(relid)),
				errhint("Add a policy for DELETE that covers all its rows, or empty it first."));
	if (has_rule_or_delete_trigger(relid) && !sink_table_is_empty(relid))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("a rule or trigger keeps %s \"%s\" from being emptied", noun, get_rel_name(relid)),
				errhint("Disable it, or truncate the table first."));
}
