/*
 * The capture trigger: picks the columns that a table's queries need from each
 * new row, and adds them to the table's buffer.  A capture that retracts also adds
 * each old row, and leaves out an update that changes none of those columns.
 *
 * What a trigger captures is cached until a relcache invalidation of a table
 * that it concerns.  A query is registered with the writers locked out, and
 * invalidates the table, so no row lacks a column that the query needs.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "replication/logicalworker.h"
#include "utils/datum.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "capture/apply.h"
#include "capture/buffer.h"
#include "capture/capture.h"
#include "capture/gap.h"
#include "capture/restore.h"
#include "capture/resync.h"
#include "capture/shards.h"
#include "capture/truncate.h"
#include "catalog/citus.h"
#include "catalog/source.h"
#include "runtime/compat.h"
#include "runtime/relation_watch.h"
#include "vector/column_scan.h"

/* What one trigger, on a table or on one partition of it, captures. */
typedef struct CaptureTarget
{
	Oid trigger;		   /* the hash key */
	uint64 generation;	   /* valid while it is the current one */
	CaptureBuffer *buffer; /* NULL if no query reads the table */
	bool retracts;
	int ncolumns;
	int last_attnum;
	AttrNumber *attnums;
	Datum *values; /* those columns, and then the weight */
	bool *nulls;
} CaptureTarget;

static MemoryContext targets_context;
static HTAB *targets;
static HTAB *watched_tables;
static uint64 generation = 1;
static uint64 cache_generation; /* in which the hash tables were made */

static void
on_relcache_invalidation(Datum arg, Oid relid)
{
	if (watched_tables != NULL && (!OidIsValid(relid) || hash_search(watched_tables, &relid, HASH_FIND, NULL)))
		generation++;
}

static HTAB *
create_oid_table(const char *name, Size entry_size)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = entry_size, .hcxt = targets_context};

	return hash_create(name, 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/* Starts afresh when it can, so that dropped tables leave nothing in a long session. */
static void
prepare_cache(void)
{
	capture_init();
	if (targets != NULL && (cache_generation == generation || !capture_buffers_forget()))
		return;
	targets = NULL;
	watched_tables = NULL;
	MemoryContextReset(targets_context);
	watched_tables = create_oid_table("streaming watched tables", sizeof(Oid));
	targets = create_oid_table("streaming capture targets", sizeof(CaptureTarget));
	cache_generation = generation;
}

void
capture_init(void)
{
	if (targets_context != NULL)
		return;
	capture_buffers_init();
	targets_context = AllocSetContextCreate(TopMemoryContext, "streaming capture targets", ALLOCSET_SMALL_SIZES);
	relation_watch(on_relcache_invalidation, (Datum) 0);
}

/*
 * Lists the columns that any of the sources needs, with their numbers in
 * "relation", which may be a partition or a shard.  Returns -1 if no source is left.
 */
static int
list_columns(const CapturedTable *table, Relation relation, ChunkColumn *columns, AttrNumber *attnums)
{
	const CapturedShard *shard = capture_covers(table->relid, RelationGetRelid(relation)) ? NULL : capture_shard_above(table, RelationGetRelid(relation));
	Bitmapset *listed = NULL;
	bool any_source = false;
	int count = 0;
	ListCell *cell;

	/* The node that the shard leaves has captured these rows. */
	if (shard != NULL && citus_is_moving_rows())
		return -1;
	foreach(cell, source_entries_served(table->capture))
	{
		SourceEntry *entry = lfirst(cell);
		SourceDefinition definition;

		if (!source_definition_read(entry, &definition))
			continue;
		any_source = true;
		for (int i = 0; i < entry->ncolumns; i++)
		{
			AttrNumber wanted = definition.columns[i]->varattno;
			char *name = shard != NULL ? shard_attribute_name(shard, wanted) : get_attname(table->relid, wanted, true);
			AttrNumber attnum = name ? get_attnum(RelationGetRelid(relation), name) : InvalidAttrNumber;
			Form_pg_attribute attribute;

			if (attnum <= 0 || bms_is_member(attnum, listed))
				continue;
			listed = bms_add_member(listed, attnum);
			attribute = TupleDescAttr(RelationGetDescr(relation), attnum - 1);
			columns[count] = (ChunkColumn){entry->column_ids[i], attribute->atttypid, attribute->atttypmod, count};
			attnums[count++] = attnum;
		}
	}
	return any_source ? count : -1;
}

/* Leaves the target's buffer NULL if no query reads the table.  Returns whether the buffer's columns have changed. */
static bool
aim_target(CaptureTarget *target, const CapturedTable *table, Relation relation, MemoryContext context)
{
	int natts = RelationGetNumberOfAttributes(relation);
	ChunkColumn *columns = palloc((natts + 1) * sizeof(ChunkColumn));
	AttrNumber *attnums = palloc(natts * sizeof(AttrNumber));

	/* A ruined log fails the queries, not the writers. */
	int count = capture_log_is_sound(table) ? list_columns(table, relation, columns, attnums) : -1;

	if (count < 0)
		return false;
	columns[count] = (ChunkColumn){WEIGHT_COLUMN_ID, INT8OID, -1, count};
	target->retracts = table->retracts;
	target->ncolumns = count;
	target->attnums = MemoryContextAlloc(context, count * sizeof(AttrNumber));
	target->values = MemoryContextAlloc(context, (count + 1) * sizeof(Datum));
	target->nulls = MemoryContextAllocZero(context, (count + 1) * sizeof(bool));
	for (int i = 0; i < count; i++)
	{
		target->attnums[i] = attnums[i];
		target->last_attnum = Max(target->last_attnum, attnums[i]);
	}
	target->buffer = capture_buffer_get(table);
	if (!capture_buffer_set_columns(target->buffer, columns, count + table->retracts))
		return false;

	/* Other partitions share the buffer and must load again, but nothing was dropped. */
	generation++;
	cache_generation++;
	return true;
}

static void
load_target(CaptureTarget *target, Relation relation, const Trigger *trigger)
{
	Oid relid = RelationGetRelid(relation);
	uint64 loaded = generation;
	CapturedTable *table;

	hash_search(watched_tables, &relid, HASH_ENTER, NULL);

	/* Anyone may put the function on a table of their own: that captures nothing. */
	table = restore_capture_of_writer(relation, trigger->tgname);
	*target = (CaptureTarget){.trigger = target->trigger};
	if (table != NULL)
	{
		hash_search(watched_tables, &table->relid, HASH_ENTER, NULL);
		hash_search(watched_tables, &table->change_log, HASH_ENTER, NULL);
		hash_search(watched_tables, &table->chunk_ids, HASH_ENTER, NULL);
		if (IsLogicalWorker())
			resync_note_rows(table, relid);
		loaded += aim_target(target, table, relation, targets_context);
	}
	target->generation = loaded;
}

static CaptureTarget *
find_target(const TriggerData *call)
{
	Oid trigger = call->tg_trigger->tgoid;
	CaptureTarget *target = targets ? hash_search(targets, &trigger, HASH_FIND, NULL) : NULL;

	if (target != NULL && target->generation == generation)
		return target;

	prepare_cache();
	target = hash_search(targets, &trigger, HASH_ENTER, NULL);
	target->generation = 0;
	load_target(target, call->tg_relation, call->tg_trigger);
	return target;
}

static void
capture_rows(const CaptureTarget *target, const Rows *rows)
{
	for (int row = 0; row < rows->count; row++)
	{
		for (int i = 0; i < target->ncolumns; i++)
		{
			target->values[i] = rows->columns[i].values[row];
			target->nulls[i] = vector_is_null(&rows->columns[i], row);
		}
		capture_buffer_add(target->buffer, target->values, target->nulls);
	}
}

void
capture_log_rows(const CapturedTable *table, Oid leaf, int weight)
{
	Relation relation = table_open(leaf, NoLock);
	CaptureTarget target = {0};

	Assert(table->retracts);
	prepare_cache();
	(void) aim_target(&target, table, relation, CurrentMemoryContext);
	if (target.buffer != NULL)
	{
		CommandCounterIncrement();
		PushCopiedSnapshot(GetLatestSnapshot());

		ColumnScan *scan = column_scan_begin(relation, GetActiveSnapshot(), target.attnums, target.ncolumns);
		const Rows *rows;

		target.values[target.ncolumns] = Int64GetDatum(weight);
		while ((rows = column_scan_next(scan)) != NULL)
			capture_rows(&target, rows);
		column_scan_end(scan);
		PopActiveSnapshot();
	}
	table_close(relation, NoLock);
}

static inline void
capture_row(const CaptureTarget *target, TupleTableSlot *row, int weight)
{
	slot_getsomeattrs(row, target->last_attnum);
	for (int i = 0; i < target->ncolumns; i++)
	{
		target->values[i] = row->tts_values[target->attnums[i] - 1];
		target->nulls[i] = row->tts_isnull[target->attnums[i] - 1];
	}
	target->values[target->ncolumns] = Int64GetDatum(weight);
	capture_buffer_add(target->buffer, target->values, target->nulls);
}

/* An untouched value keeps its stored form, or its toast pointer, and so is not detoasted. */
static bool
has_same_bytes(Datum old, Datum new, Form_pg_attribute attribute)
{
	return datumIsEqual(old, new, attribute->attbyval, attribute->attlen) ||
		   (attribute->attlen == -1 && datum_image_eq(old, new, false, -1));
}

static bool
changes_columns(const CaptureTarget *target, TupleTableSlot *old, TupleTableSlot *new)
{
	slot_getsomeattrs(old, target->last_attnum);
	slot_getsomeattrs(new, target->last_attnum);
	for (int i = 0; i < target->ncolumns; i++)
	{
		int column = target->attnums[i] - 1;

		if (old->tts_isnull[column] != new->tts_isnull[column] ||
			(!old->tts_isnull[column] &&
			 !has_same_bytes(old->tts_values[column], new->tts_values[column], TupleDescAttr(old->tts_tupleDescriptor, column))))
			return true;
	}
	return false;
}

SQL_FUNCTION(streaming_capture);

Datum
streaming_capture(PG_FUNCTION_ARGS)
{
	/* A cache reset comes only after the generation has moved, so this is never read once freed. */
	static CaptureTarget *target;
	static uint64 target_generation;
	TriggerData *call = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(call->tg_event) || !TRIGGER_FIRED_FOR_ROW(call->tg_event))
		ereport(ERROR,
				(errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				 errmsg("streaming.capture() must be fired after a change, for each row"),
				 errhint("streaming.create_query() creates the trigger that it needs.")));

	if (call->tg_relation->rd_rel->relispartition && IsLogicalWorker())
		apply_release_partition(fcinfo);
	if (unlikely(session_is_restoring()) && restore_is_loading(fcinfo))
		return PointerGetDatum(NULL);

	if (target == NULL || target_generation != generation || target->trigger != call->tg_trigger->tgoid)
	{
		target_generation = 0;
		target = find_target(call);
		target_generation = target->generation;
	}
	if (target->buffer == NULL)
		return PointerGetDatum(NULL);
	if (unlikely(!dlist_is_empty(&truncations)) && target->retracts && truncate_undoes_change(call->tg_relation))
		return PointerGetDatum(NULL);

	if (TRIGGER_FIRED_BY_INSERT(call->tg_event))
		capture_row(target, call->tg_trigslot, 1);
	else if (target->retracts && TRIGGER_FIRED_BY_DELETE(call->tg_event))
		capture_row(target, call->tg_trigslot, -1);
	else if (target->retracts && changes_columns(target, call->tg_trigslot, call->tg_newslot))
	{
		capture_row(target, call->tg_trigslot, -1);
		capture_row(target, call->tg_newslot, 1);
	}
	return PointerGetDatum(NULL);
}
