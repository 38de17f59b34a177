/*
 * A partition's rows are logged as added when it is attached, and as removed
 * when it is detached or dropped, in the transaction that does so and under its
 * locks.  A concurrent detach counts when it completes.
 *
 * A partition that goes in a way which is not followed here leaves its seal
 * behind, and that is a gap.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "capture/capture.h"
#include "capture/gap.h"
#include "capture/partitions.h"
#include "capture/restore.h"
#include "capture/shards.h"
#include "capture/stand_in.h"
#include "capture/truncate.h"
#include "catalog/citus.h"
#include "runtime/compat.h"

static List *
parents_of(Oid relid)
{
	Relation inherits = table_open(InheritsRelationId, AccessShareLock);
	List *parents = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
		parents = lappend_oid(parents, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	return parents;
}

static List *
tables_above(Oid relid)
{
	return citus_manages(relid) ? NIL : list_concat(parents_of(relid), shard_captured_tables(relid));
}

List *
partition_ancestors(Oid relid)
{
	List *ancestors = tables_above(relid);

	for (int i = 0; i < list_length(ancestors); i++)
		ancestors = list_concat_unique_oid(ancestors, tables_above(list_nth_oid(ancestors, i)));
	return ancestors;
}

bool
partition_is_under(Oid relid, Oid top)
{
	return relid == top || list_member_oid(partition_ancestors(relid), top);
}

/* Parents come before their partitions. */
static List *
partition_tree(Oid relid, LOCKMODE lockmode)
{
	List *tree = list_make1_oid(relid);

	for (int i = 0; i < list_length(tree); i++)
	{
		if (get_rel_relkind(list_nth_oid(tree, i)) == RELKIND_PARTITIONED_TABLE)
			tree = list_concat(tree, find_inheritance_children_extended(list_nth_oid(tree, i), false, lockmode, NULL, NULL));
	}
	return tree;
}

List *
partition_leaves(Oid relid, LOCKMODE lockmode)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach(cell, partition_tree(relid, lockmode))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	}
	return leaves;
}

Oid
partition_find_unlogged(Oid relid)
{
	ListCell *cell;

	foreach(cell, partition_leaves(relid, NoLock))
	{
		if (get_rel_persistence(lfirst_oid(cell)) != RELPERSISTENCE_PERMANENT)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

Oid
partition_find_detaching(Oid relid)
{
	ListCell *cell;

	foreach(cell, list_delete_first(partition_tree(relid, NoLock)))
	{
		if (PartitionHasPendingDetach(lfirst_oid(cell)))
			return lfirst_oid(cell);
	}
	return InvalidOid;
}

List *
partition_retracting_captures(Oid relid)
{
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, OidIsValid(relid) && !citus_manages(relid) ? lappend_oid(partition_ancestors(relid), relid) : NIL)
	{
		CapturedTable *table = captured_table_by_relid(lfirst_oid(cell), true);

		if (table != NULL)
			tables = lappend(tables, table);
	}
	return tables;
}

bool
partition_may_be_written(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	bool in_use = table->rd_refcnt > 1 && CheckRelationLockedByMe(table, RowExclusiveLock, false);

	table_close(table, NoLock);
	return in_use;
}

static void
log_partition(const CapturedTable *table, Oid partition, int weight)
{
	ListCell *cell;

	foreach(cell, partition_leaves(partition, AccessExclusiveLock))
	{
		/* The server checks only the parent.  That statement keeps the triggers that it began with, and fires none that has gone. */
		if (partition_may_be_written(lfirst_oid(cell)))
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_IN_USE),
					errmsg("cannot attach, detach or drop partition \"%s\" inside a statement that may be writing to it", get_rel_name(lfirst_oid(cell))),
					errdetail("The maintained queries of \"%s\" would miss that statement's changes.", get_rel_name(table->relid)),
					errhint("Do that in a statement of its own."));
		capture_log_rows(table, lfirst_oid(cell), weight);
	}
}

void
partitions_follow_attach(const CapturedTable *table, Oid partition)
{
	if (table->retracts)
		log_partition(table, partition, 1);
}

/* The partition's row triggers go, and with them any sign that they were off. */
void
partitions_prepare_detach(const RangeVar *parent)
{
	Oid relid = RangeVarGetRelid(parent, NoLock, true);
	ListCell *cell;

	foreach(cell, partition_retracting_captures(relid))
		capture_check_seals(lfirst(cell));
}

void
partitions_follow_detach(const RangeVar *parent, const RangeVar *partition)
{
	Oid relid = RangeVarGetRelid(parent, NoLock, true);
	Oid detached = RangeVarGetRelid(partition, NoLock, true);
	ListCell *cell;

	if (!OidIsValid(relid) || !OidIsValid(detached))
		return;
	stand_ins_note_change(relid);
	foreach(cell, partition_retracting_captures(relid))
	{
		log_partition(lfirst(cell), detached, -1);
		capture_release_seals(lfirst(cell), detached);
		truncate_triggers_drop(lfirst(cell), detached);
	}
}

static bool
owns_schema(Oid schema)
{
#if PG_VERSION_NUM >= 160000
	return object_ownercheck(NamespaceRelationId, schema, GetUserId());
#else
	return pg_namespace_ownercheck(schema, GetUserId());
#endif
}

static bool
may_drop(Oid relid)
{
	return relation_ownercheck(relid, GetUserId()) || owns_schema(get_rel_namespace(relid));
}

/* Takes the locks that the drop would take, in its order, unless the drop will be denied them. */
static void
lock_parent(const RangeVar *name, Oid relid, Oid earlier, void *argument)
{
	ListCell *cell;

	foreach(cell, OidIsValid(relid) && may_drop(relid) ? parents_of(relid) : NIL)
		LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
}

static List *
lock_named_partitions(List *names)
{
	List *partitions = NIL;
	ListCell *cell;

	foreach(cell, names)
	{
		RangeVar *name = makeRangeVarFromNameList(lfirst(cell));
		Oid relid = RangeVarGetRelid(name, NoLock, true);

		if (!get_rel_relispartition(relid) || !may_drop(relid))
			continue;
		stand_ins_note_change(relid);

		/* Even with no capture yet: the lock may have to wait for a new query. */
		partitions = list_append_unique_oid(partitions, RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK, lock_parent, NULL));
	}
	return list_delete_oid(partitions, InvalidOid);
}

static List *
lock_partitions_in_schemas(List *names)
{
	List *schemas = NIL;
	List *partitions = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(cell, names)
	{
		Oid schema = get_namespace_oid(strVal(lfirst(cell)), true);

		if (OidIsValid(schema) && owns_schema(schema))
			schemas = lappend_oid(schemas, schema);
	}
	foreach(table, captured_tables())
	{
		const CapturedTable *captured = lfirst(table);

		if (!captured->retracts || list_member_oid(schemas, get_rel_namespace(captured->relid)))
			continue;
		foreach(cell, partition_tree(captured->relid, NoLock))
		{
			if (!list_member_oid(schemas, get_rel_namespace(lfirst_oid(cell))))
				continue;
			lock_parent(NULL, lfirst_oid(cell), InvalidOid, NULL);
			LockRelationOid(lfirst_oid(cell), AccessExclusiveLock);
			partitions = list_append_unique_oid(partitions, lfirst_oid(cell));
		}
	}
	return partitions;
}

static void
log_dropped(List *partitions)
{
	List *checked = NIL;
	ListCell *table;
	ListCell *cell;

	foreach(cell, partitions)
	{
		Oid partition = lfirst_oid(cell);
		List *ancestors = partition_ancestors(partition);

		/* One that goes with its parent is logged with it. */
		if (list_length(list_difference_oid(ancestors, partitions)) < list_length(ancestors))
			continue;
		foreach(table, partition_retracting_captures(partition))
		{
			const CapturedTable *captured = lfirst(table);

			if (captured->relid == partition)
				continue;
			if (!list_member_int(checked, captured->capture))
				capture_check_seals(captured);
			checked = list_append_unique_int(checked, captured->capture);
			log_partition(captured, partition, -1);
			capture_release_seals(captured, partition);
		}
	}
}

/* After a restore or an upgrade there are no seals until a query runs. */
static void
seal_all_partitions(void)
{
	ListCell *cell;

	foreach(cell, captured_tables())
	{
		const CapturedTable *table = lfirst(cell);

		if (table->retracts && get_rel_relkind(table->relid) == RELKIND_PARTITIONED_TABLE)
			capture_seal_new_triggers(table, table->relid);
	}
}

void
partitions_prepare_drop(const Node *statement)
{
	const DropStmt *drop = IsA(statement, DropStmt) ? (const DropStmt *) statement : NULL;

	if (drop != NULL && drop->removeType == OBJECT_TABLE)
		log_dropped(lock_named_partitions(drop->objects));
	else if (drop == NULL || drop->behavior == DROP_CASCADE)
	{
		seal_all_partitions();
		if (drop != NULL && drop->removeType == OBJECT_SCHEMA)
			log_dropped(lock_partitions_in_schemas(drop->objects));
	}
}
