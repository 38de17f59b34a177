/*
 * Writes a plain table through its access method, checking its constraints and
 * maintaining its indexes.  Inserts are buffered, and made many at a time.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "executor/executor.h"
#include "utils/snapmgr.h"

#include "runtime/wal.h"
#include "sink/vector_tuples.h"
#include "sink/writer.h"

#define BUFFER_ROWS 1000
#define BUFFER_BYTES (256 * 1024)

/* A shorter vector goes to the buffer, to share its pages' WAL records with the next. */
#define LEAST_VECTOR_ROWS 200

#if PG_VERSION_NUM >= 160000
typedef TU_UpdateIndexes IndexesToUpdate;
#else
typedef bool IndexesToUpdate;
#define TU_None false
#define TU_All true
#endif

typedef struct DirectWriter
{
	SinkWriter base;
	const SinkTarget *target;
	MemoryContext batch_context;

	/* The slots last across batches, so they have their own descriptor. */
	TupleDesc table_desc;
	TupleTableSlot *update_slot;
	TupleTableSlot *slots[BUFFER_ROWS];
	int nbuffered;
	Size buffered_bytes;
	VectorTuples *tuples; /* NULL if the table does not suit them */

	/* Set from the first change to the flush. */
	Relation table;
	EState *estate;
	ResultRelInfo *result;
	CommandId command;
	BulkInsertState bulk;
	bool indexes_open;
	bool may_update;
	bool may_delete;
} DirectWriter;

static void
open_table(DirectWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);

	writer->table = table_open(writer->target->relid, NoLock);
	writer->estate = CreateExecutorState();
	MemoryContextSwitchTo(writer->estate->es_query_cxt);
	writer->result = makeNode(ResultRelInfo);
	InitResultRelInfo(writer->result, writer->table, 0, NULL, 0);
	writer->command = GetCurrentCommandId(true);
	writer->bulk = NULL;
	writer->indexes_open = writer->may_update = writer->may_delete = false;
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
create_slot(DirectWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->target->context);
	TupleTableSlot *slot;

	if (writer->table_desc == NULL)
		writer->table_desc = CreateTupleDescCopy(RelationGetDescr(writer->table));
	slot = MakeSingleTupleTableSlot(writer->table_desc, table_slot_callbacks(writer->table));
	MemoryContextSwitchTo(caller);
	return slot;
}

/* Stores a row, without copying its values, and checks the table's constraints. */
static inline void
store_row(DirectWriter *writer, TupleTableSlot *slot, const SinkRow *row)
{
	const SinkTarget *target = writer->target;
	const bool *nulls = sink_row_nulls(row, target->desc);
	int ncolumns = target->desc->natts;

	ExecClearTuple(slot);
	if (writer->table_desc->natts > ncolumns)
		memset(slot->tts_isnull, true, writer->table_desc->natts);
	for (int i = 0; i < ncolumns; i++)
	{
		slot->tts_values[target->attnums[i] - 1] = row->values[i];
		slot->tts_isnull[target->attnums[i] - 1] = nulls[i];
	}
	ExecStoreVirtualTuple(slot);

	if (RelationGetDescr(writer->table)->constr != NULL)
	{
		slot->tts_tableOid = target->relid;
		ExecConstraints(writer->result, slot, writer->estate);
		ResetPerTupleExprContext(writer->estate);
	}
}

static void
open_indexes(DirectWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->estate->es_query_cxt);

	if (!writer->indexes_open)
		ExecOpenIndices(writer->result, false);
	writer->indexes_open = true;
	MemoryContextSwitchTo(caller);
}

static void
insert_index_entries(DirectWriter *writer, TupleTableSlot *slot, bool is_update, IndexesToUpdate which)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));

	open_indexes(writer);
#if PG_VERSION_NUM >= 160000
	ExecInsertIndexTuples(writer->result, slot, writer->estate, is_update, false, NULL, NIL, which == TU_Summarizing);
#else
	ExecInsertIndexTuples(writer->result, slot, writer->estate, is_update, false, NULL, NIL);
#endif
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(writer->estate);
}

static bool
keeps_unique_key(const SinkTarget *target, Relation index, const IndexInfo *info, const SinkRow *old, const SinkRow *row)
{
	int columns[INDEX_MAX_KEYS];

	if (!info->ii_Unique || !info->ii_ReadyForInserts || !index->rd_index->indisvalid ||
		info->ii_Expressions != NIL || info->ii_Predicate != NIL || info->ii_ExclusionOps != NULL)
		return false;
	for (int i = 0; i < info->ii_NumIndexKeyAttrs; i++)
	{
		columns[i] = sink_target_position(target, info->ii_IndexAttrNumbers[i]);
		if (columns[i] < 0)
			return false;
	}
	return sink_row_image_equal(old, row, target->desc, columns, info->ii_NumIndexKeyAttrs);
}

/*
 * A key that stays cannot become a duplicate.  The executor would check all the
 * same, and visit every version of the row that an old snapshot keeps.
 */
static void
index_new_version(DirectWriter *writer, const SinkRow *old, const SinkRow *row, IndexesToUpdate which)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));
	ResultRelInfo *result = writer->result;
	TupleTableSlot *slot = writer->update_slot;
	IndexInfo *served = NULL;

	open_indexes(writer);
	for (int i = 0; i < result->ri_NumIndices && served == NULL && which == TU_All; i++)
	{
		Relation index = result->ri_IndexRelationDescs[i];
		Datum values[INDEX_MAX_KEYS];
		bool nulls[INDEX_MAX_KEYS];

		if (!keeps_unique_key(writer->target, index, result->ri_IndexRelationInfo[i], old, row))
			continue;
		served = result->ri_IndexRelationInfo[i];
		FormIndexDatum(served, slot, NULL, values, nulls);
		index_insert(index, values, nulls, &slot->tts_tid, writer->table, UNIQUE_CHECK_NO, true, served);
	}
	MemoryContextSwitchTo(caller);

	/* The executor passes over an index that is not ready. */
	if (served != NULL)
		served->ii_ReadyForInserts = false;
	insert_index_entries(writer, slot, true, which);
	if (served != NULL)
		served->ii_ReadyForInserts = true;
}

static void
insert_slots(DirectWriter *writer, TupleTableSlot **slots, int count)
{
	MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(writer->estate));

	table_multi_insert(writer->table, slots, count, writer->command, 0, writer->bulk);
	MemoryContextSwitchTo(caller);
	ResetPerTupleExprContext(writer->estate);

	for (int i = 0; i < count && writer->table->rd_rel->relhasindex; i++)
		insert_index_entries(writer, slots[i], false, TU_All);
	wal_write_behind();
}

static void
insert_buffered(DirectWriter *writer)
{
	insert_slots(writer, writer->slots, writer->nbuffered);
	for (int i = 0; i < writer->nbuffered; i++)
		ExecClearTuple(writer->slots[i]);
	writer->nbuffered = 0;
	writer->buffered_bytes = 0;
}

/* A large append should not flood the cache, but other methods come back to their pages. */
static void
expect_many_inserts(DirectWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);

	if (writer->bulk == NULL && writer->target->spec->method == SINK_APPEND)
		writer->bulk = GetBulkInsertState();
	MemoryContextSwitchTo(caller);
}

static void
direct_begin(SinkWriter *self)
{
	DirectWriter *writer = (DirectWriter *) self;

	writer->batch_context = CurrentMemoryContext;
	writer->table = NULL;
	writer->nbuffered = 0;
	writer->buffered_bytes = 0;
}

static void
direct_insert(SinkWriter *self, const SinkRow *row)
{
	DirectWriter *writer = (DirectWriter *) self;
	TupleTableSlot **slot = &writer->slots[writer->nbuffered];
	HeapTuple tuple;
	bool is_copy;

	if (writer->table == NULL)
		open_table(writer);
	if (*slot == NULL)
		*slot = create_slot(writer);

	store_row(writer, *slot, row);
	tuple = ExecFetchSlotHeapTuple(*slot, true, &is_copy);
	writer->buffered_bytes += tuple->t_len;
	if (is_copy)
		heap_freetuple(tuple);

	if (++writer->nbuffered < BUFFER_ROWS && writer->buffered_bytes < BUFFER_BYTES)
		return;
	expect_many_inserts(writer);
	insert_buffered(writer);
}

static bool
direct_insert_vector(SinkWriter *self, const Rows *rows)
{
	DirectWriter *writer = (DirectWriter *) self;

	if (rows->count < LEAST_VECTOR_ROWS)
		return false;
	if (writer->table == NULL)
		open_table(writer);
	if (writer->tuples == NULL)
		writer->tuples = vector_tuples_create(writer->target, writer->table);

	TupleTableSlot **slots = writer->tuples != NULL ? vector_tuples_fill(writer->tuples, rows) : NULL;

	if (slots == NULL)
		return false;
	expect_many_inserts(writer);
	if (writer->nbuffered > 0)
		insert_buffered(writer);
	insert_slots(writer, slots, rows->count);
	return true;
}

static bool
direct_update(SinkWriter *self, const SinkRow *old, const SinkRow *row)
{
	DirectWriter *writer = (DirectWriter *) self;
	ItemPointerData tid = old->tid;
	TM_FailureData failure;
	LockTupleMode lock_mode;
	IndexesToUpdate indexes;

	if (writer->table == NULL)
		open_table(writer);
	if (!writer->may_update)
		CheckCmdReplicaIdentity(writer->table, CMD_UPDATE);
	writer->may_update = true;
	if (writer->update_slot == NULL)
		writer->update_slot = create_slot(writer);

	store_row(writer, writer->update_slot, row);
	if (table_tuple_update(writer->table, &tid, writer->update_slot, writer->command, GetActiveSnapshot(),
						   InvalidSnapshot, true, &failure, &lock_mode, &indexes) != TM_Ok)
		return false;

	if (indexes != TU_None && writer->table->rd_rel->relhasindex)
		index_new_version(writer, old, row, indexes);
	return true;
}

static bool
direct_delete(SinkWriter *self, const SinkRow *old)
{
	DirectWriter *writer = (DirectWriter *) self;
	ItemPointerData tid = old->tid;
	TM_FailureData failure;

	if (writer->table == NULL)
		open_table(writer);
	if (!writer->may_delete)
		CheckCmdReplicaIdentity(writer->table, CMD_DELETE);
	writer->may_delete = true;

	return table_tuple_delete(writer->table, &tid, writer->command, GetActiveSnapshot(),
							  InvalidSnapshot, true, &failure, false) == TM_Ok;
}

static void
direct_flush(SinkWriter *self)
{
	DirectWriter *writer = (DirectWriter *) self;

	if (writer->table == NULL)
		return;

	if (writer->nbuffered > 0)
		insert_buffered(writer);
	if (writer->update_slot != NULL)
		ExecClearTuple(writer->update_slot);
	if (writer->bulk != NULL)
		FreeBulkInsertState(writer->bulk);
	table_finish_bulk_insert(writer->table, 0);
	ExecCloseIndices(writer->result);
	FreeExecutorState(writer->estate);
	table_close(writer->table, NoLock);
	writer->table = NULL;
	CommandCounterIncrement();
}

SinkWriter *
sink_direct_writer_create(const SinkTarget *target)
{
	DirectWriter *writer = palloc0(sizeof(DirectWriter));

	writer->base = (SinkWriter){direct_begin, direct_insert, direct_update, direct_delete, direct_flush, .insert_vector = direct_insert_vector};
	writer->target = target;
	return &writer->base;
}
