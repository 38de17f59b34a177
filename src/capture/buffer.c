/*
 * Buffering captured rows, and writing them as chunks: when a buffer is full,
 * and before commit or prepare.
 *
 * A buffer's rows belong to nested subtransactions, the outermost first.  Those
 * of each level become a chunk of their own.  A chunk is written by whichever
 * subtransaction is current and vanishes if that aborts, so a chunk of outer
 * rows stays in memory, to be written again under the same id, until the level
 * that wrote it has merged into the level that owns it.
 *
 * Any step may raise an error that a savepoint catches, so each leaves every
 * row either in the buffer or in a sealed chunk, and never in both.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "capture/budget.h"
#include "capture/buffer.h"
#include "capture/change_log.h"
#include "catalog/backlog_limit.h"
#include "catalog/source.h"
#include "runtime/wake.h"

/* A writer that grew past this is not kept for the next transaction. */
#define KEPT_WRITER_BYTES (256 * 1024)

#define NOT_WRITTEN 0

/* The buffer's rows from "first" on belong to this nesting level or deeper ones. */
typedef struct LevelStart
{
	int level;
	int first;
} LevelStart;

typedef struct SealedChunk
{
	dlist_node node;
	int owner_level;
	int written_level;
	int64 id;
	int row_count;
	TimestampTz sealed_at;
	bytea *data;
} SealedChunk;

struct CaptureBuffer
{
	Oid change_log; /* the hash key */
	CapturedTable table;
	ChunkColumn *columns;
	int ncolumns;
	bool has_user_types; /* which may be altered between transactions */
	MemoryContext writer_context;
	ChunkWriter *writer;
	List *limits; /* BacklogLimit pointers, for the queries that have one */

	/* The rest is about the current transaction. */
	bool in_use;
	dlist_node in_use_node;
	LevelStart *levels;
	int nlevels;
	int levels_room;
	dlist_head sealed; /* in TopTransactionContext */
	int64 logged_bytes;
};

static MemoryContext buffers_context;
static MemoryContext flush_context;
static HTAB *buffers;
static dlist_head buffers_in_use = DLIST_STATIC_INIT(buffers_in_use);

/* Has the commit's flush run?  Other extensions' callbacks can still insert rows. */
static bool past_last_flush;

/* Were the callbacks registered in this transaction, and so perhaps too late for its commit? */
static bool registered_late;

/* Turns the buffer's rows into sealed chunks. */
static void
seal_rows(CaptureBuffer *buffer)
{
	SealedChunk **chunks = palloc(buffer->nlevels * sizeof(SealedChunk *));
	int total = chunk_writer_count(buffer->writer);
	int nchunks = 0;

	for (int i = 0; i < buffer->nlevels; i++)
	{
		int first = buffer->levels[i].first;
		int end = i + 1 < buffer->nlevels ? buffer->levels[i + 1].first : total;
		SealedChunk *chunk;
		bytea *data;

		if (first == end)
			continue;
		data = chunk_writer_encode(buffer->writer, first, end - first);
		chunk = MemoryContextAllocHuge(TopTransactionContext, MAXALIGN(sizeof(SealedChunk)) + VARSIZE(data));
		chunk->data = memcpy((char *) chunk + MAXALIGN(sizeof(SealedChunk)), data, VARSIZE(data));
		pfree(data);
		chunk->owner_level = buffer->levels[i].level;
		chunk->written_level = NOT_WRITTEN;
		chunk->row_count = end - first;
		chunk->sealed_at = GetCurrentTimestamp();
		chunk->id = change_log_next_id(buffer->table.chunk_ids);
		chunk_set_id(chunk->data, chunk->id);
		chunks[nchunks++] = chunk;
	}

	for (int i = 0; i < nchunks; i++)
		dlist_push_tail(&buffer->sealed, &chunks[i]->node);
	buffer->nlevels = 0;
	chunk_writer_truncate(buffer->writer, 0);
}

static void
discard_chunk(SealedChunk *chunk)
{
	dlist_delete(&chunk->node);
	pfree(chunk);
}

static void
write_sealed(CaptureBuffer *buffer, Relation log)
{
	int level = GetCurrentTransactionNestLevel();
	dlist_mutable_iter iter;

	dlist_foreach_modify(iter, &buffer->sealed)
	{
		SealedChunk *chunk = dlist_container(SealedChunk, node, iter.cur);
		Datum values[LOG_COLUMNS];

		if (chunk->written_level != NOT_WRITTEN)
			continue;
		values[LOG_ID] = Int64GetDatum(chunk->id);
		values[LOG_ROW_COUNT] = Int32GetDatum(chunk->row_count);
		values[LOG_WRITTEN_AT] = TimestampTzGetDatum(chunk->sealed_at);
		values[LOG_DATA] = PointerGetDatum(chunk->data);
		buffer->logged_bytes += (int64) change_log_insert(log, values, NULL) + CHUNK_OVERHEAD_BYTES;
		chunk->written_level = level;
		if (chunk->owner_level == level)
			discard_chunk(chunk);
	}
}

static void
flush_buffer(CaptureBuffer *buffer)
{
	MemoryContext outer;
	Relation log;

	if (buffer->nlevels == 0 && dlist_is_empty(&buffer->sealed))
		return;

	outer = MemoryContextSwitchTo(flush_context);

	log = try_table_open(buffer->change_log, RowExclusiveLock);
	if (log != NULL)
	{
		if (buffer->nlevels > 0)
			seal_rows(buffer);
		write_sealed(buffer, log);
		table_close(log, NoLock);
	}
	else if (buffer->nlevels > 0)
	{
		/* The log was dropped, with the extension or by hand, so no query is left to read these. */
		buffer->nlevels = 0;
		chunk_writer_truncate(buffer->writer, 0);
	}
	MemoryContextSwitchTo(outer);
	MemoryContextReset(flush_context);
}

static void
drop_writer(CaptureBuffer *buffer)
{
	buffer->writer = NULL;
	MemoryContextReset(buffer->writer_context);
}

static void
spend_budgets(const CaptureBuffer *buffer)
{
	ListCell *cell;

	foreach(cell, buffer->limits)
		budget_spend(*(BacklogLimit *) lfirst(cell), buffer->logged_bytes);
}

static void
end_transaction(XactEvent event)
{
	bool committed = event == XACT_EVENT_COMMIT;

	while (!dlist_is_empty(&buffers_in_use))
	{
		CaptureBuffer *buffer = dlist_container(CaptureBuffer, in_use_node, dlist_pop_head_node(&buffers_in_use));

		if (!committed || buffer->has_user_types ||
			MemoryContextMemAllocated(buffer->writer_context, true) > KEPT_WRITER_BYTES)
			drop_writer(buffer);
		buffer->in_use = false;
		buffer->nlevels = 0;
		dlist_init(&buffer->sealed);
		if (event != XACT_EVENT_ABORT)
			spend_budgets(buffer);
		buffer->logged_bytes = 0;
		if (committed)
			wake_source_readers(buffer->table.relid);
	}
	past_last_flush = false;
	registered_late = false;
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	dlist_iter iter;

	switch (event)
	{
		case XACT_EVENT_PRE_COMMIT:
		case XACT_EVENT_PRE_PREPARE:
			dlist_foreach(iter, &buffers_in_use)
				flush_buffer(dlist_container(CaptureBuffer, in_use_node, iter.cur));
			past_last_flush = true;
			break;
		case XACT_EVENT_COMMIT:
		case XACT_EVENT_PREPARE:
		case XACT_EVENT_ABORT:
			end_transaction(event);
			break;
		default:
			break;
	}
}

static void
merge_level(CaptureBuffer *buffer, int level)
{
	dlist_mutable_iter iter;

	if (buffer->nlevels > 0 && buffer->levels[buffer->nlevels - 1].level == level)
	{
		if (buffer->nlevels > 1 && buffer->levels[buffer->nlevels - 2].level == level - 1)
			buffer->nlevels--;
		else
			buffer->levels[buffer->nlevels - 1].level = level - 1;
	}

	dlist_foreach_modify(iter, &buffer->sealed)
	{
		SealedChunk *chunk = dlist_container(SealedChunk, node, iter.cur);

		chunk->owner_level = Min(chunk->owner_level, level - 1);
		chunk->written_level = Min(chunk->written_level, level - 1);
		if (chunk->written_level == chunk->owner_level)
			discard_chunk(chunk);
	}
}

static void
abort_level(CaptureBuffer *buffer, int level)
{
	dlist_mutable_iter iter;

	if (buffer->nlevels > 0 && buffer->levels[buffer->nlevels - 1].level == level)
		chunk_writer_truncate(buffer->writer, buffer->levels[--buffer->nlevels].first);

	dlist_foreach_modify(iter, &buffer->sealed)
	{
		SealedChunk *chunk = dlist_container(SealedChunk, node, iter.cur);

		if (chunk->owner_level == level)
			discard_chunk(chunk);
		else if (chunk->written_level == level)
			chunk->written_level = NOT_WRITTEN;
	}
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId self, SubTransactionId parent, void *arg)
{
	dlist_iter iter;

	dlist_foreach(iter, &buffers_in_use)
	{
		CaptureBuffer *buffer = dlist_container(CaptureBuffer, in_use_node, iter.cur);

		if (event == SUBXACT_EVENT_COMMIT_SUB)
			merge_level(buffer, GetCurrentTransactionNestLevel());
		else if (event == SUBXACT_EVENT_ABORT_SUB)
			abort_level(buffer, GetCurrentTransactionNestLevel());
	}
}

void
capture_buffers_init(void)
{
	if (buffers_context != NULL)
		return;
	if (process_shared_preload_libraries_in_progress)
		budgets_install_hooks();
	flush_context = AllocSetContextCreate(TopMemoryContext, "streaming capture flush", ALLOCSET_DEFAULT_SIZES);
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
	registered_late = IsTransactionState();
	buffers_context = AllocSetContextCreate(TopMemoryContext, "streaming capture buffers", ALLOCSET_SMALL_SIZES);
}

static void
load_limits(CaptureBuffer *buffer)
{
	List *all = backlog_limits();
	List *entries = all != NIL ? source_entries_served(buffer->table.capture) : NIL;
	MemoryContext outer = MemoryContextSwitchTo(buffers_context);
	List *limits = NIL;
	ListCell *entry;
	ListCell *cell;

	foreach(entry, entries)
	{
		foreach(cell, all)
		{
			const BacklogLimit *limit = lfirst(cell);

			if (limit->query == ((SourceEntry *) lfirst(entry))->query)
				limits = lappend(limits, memcpy(palloc(sizeof(BacklogLimit)), limit, sizeof(BacklogLimit)));
		}
	}
	MemoryContextSwitchTo(outer);
	list_free_deep(buffer->limits);
	buffer->limits = limits;
}

CaptureBuffer *
capture_buffer_get(const CapturedTable *table)
{
	CaptureBuffer *buffer;
	bool found;

	if (buffers == NULL)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(CaptureBuffer), .hcxt = buffers_context};

		buffers = hash_create("streaming capture buffers", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	buffer = hash_search(buffers, &table->change_log, HASH_ENTER, &found);
	if (!found)
	{
		*buffer = (CaptureBuffer){.change_log = table->change_log, .table = *table};
		dlist_init(&buffer->sealed);
	}
	if (buffer->writer_context == NULL)
		buffer->writer_context =
			AllocSetContextCreate(buffers_context, "streaming capture rows", ALLOCSET_DEFAULT_SIZES);
	load_limits(buffer);
	return buffer;
}

static bool
has_columns(const CaptureBuffer *buffer, const ChunkColumn *columns, int ncolumns)
{
	if (buffer->ncolumns != ncolumns)
		return false;
	for (int i = 0; i < ncolumns; i++)
	{
		const ChunkColumn *own = &buffer->columns[i];

		if (own->id != columns[i].id || own->type != columns[i].type || own->typmod != columns[i].typmod ||
			own->position != columns[i].position)
			return false;
	}
	return true;
}

bool
capture_buffer_set_columns(CaptureBuffer *buffer, const ChunkColumn *columns, int ncolumns)
{
	ChunkColumn *copy;

	if (has_columns(buffer, columns, ncolumns))
		return false;

	flush_buffer(buffer);
	drop_writer(buffer);
	copy = MemoryContextAlloc(buffers_context, ncolumns * sizeof(ChunkColumn));
	buffer->has_user_types = false;
	for (int i = 0; i < ncolumns; i++)
	{
		copy[i] = columns[i];
		buffer->has_user_types |= columns[i].type >= FirstNormalObjectId;
	}
	buffer->columns = copy;
	buffer->ncolumns = ncolumns;
	return true;
}

/* Makes the rows that follow belong to this level. */
static void
start_level(CaptureBuffer *buffer, int level)
{
	if (!buffer->in_use)
	{
		dlist_push_tail(&buffers_in_use, &buffer->in_use_node);
		buffer->in_use = true;
	}
	if (buffer->writer == NULL)
	{
		MemoryContext outer = MemoryContextSwitchTo(buffer->writer_context);

		buffer->writer = chunk_writer_create(buffer->columns, buffer->ncolumns);
		MemoryContextSwitchTo(outer);
	}
	if (buffer->nlevels == buffer->levels_room)
	{
		Size size = (buffer->levels_room * 2 + 4) * sizeof(LevelStart);

		buffer->levels = buffer->levels ? repalloc(buffer->levels, size) : MemoryContextAlloc(buffers_context, size);
		buffer->levels_room = size / sizeof(LevelStart);
	}
	buffer->levels[buffer->nlevels] = (LevelStart){level, chunk_writer_count(buffer->writer)};
	buffer->nlevels++;
}

void
capture_buffer_add(CaptureBuffer *buffer, const Datum *values, const bool *nulls)
{
	int level = GetCurrentTransactionNestLevel();
	bool full;

	if (buffer->nlevels == 0 || buffer->levels[buffer->nlevels - 1].level != level)
		start_level(buffer, level);
	full = chunk_writer_add(buffer->writer, values, nulls);

	/* With no portal, a row may come from a commit callback that runs instead of ours. */
	if (full || past_last_flush || (registered_late && ActivePortal == NULL))
		flush_buffer(buffer);
}

void
capture_buffer_flush(const CapturedTable *table)
{
	CaptureBuffer *buffer = buffers ? hash_search(buffers, &table->change_log, HASH_FIND, NULL) : NULL;

	if (buffer != NULL)
		flush_buffer(buffer);
}

bool
capture_buffers_forget(void)
{
	if (!dlist_is_empty(&buffers_in_use))
		return false;
	buffers = NULL;
	MemoryContextReset(buffers_context);
	return true;
}
