/*
 * Scans of a change log or of a source's history, in id order.
 */
#ifndef STREAMING_CHUNK_SCAN_H
#define STREAMING_CHUNK_SCAN_H

#include "catalog/source.h"
#include "catalog/table.h"
#include "source/id_set.h"

typedef struct ChunkScan
{
	Relation relation;
	const SourceEntry *history_of; /* NULL for a change log */
	IdSet ids;
	Snapshot snapshot;
	int next_range;
	bool in_range;
	CatalogScan range;
	Buffer visibility_page;

	/* The current chunk. */
	HeapTuple tuple;
	int64 id;
	int row_count;
	TimestampTz written_at;
	struct varlena *data; /* perhaps toasted */
} ChunkScan;

/* A scan that deletes needs RowExclusiveLock, and any other AccessShareLock. */
extern ChunkScan chunk_scan_log(Oid change_log, IdSet ids, Snapshot snapshot, LOCKMODE lockmode);
extern ChunkScan chunk_scan_history(const SourceEntry *entry, IdSet ids, Snapshot snapshot, LOCKMODE lockmode);

extern bool chunk_scan_next(ChunkScan *scan);

/* The same for a change log, but it sets only "id" and "row_count".  A scan uses one or the other. */
extern bool chunk_scan_next_size(ChunkScan *scan);

/* The current chunk's data, detoasted and checked to be its own.  Free it unless it is scan->data. */
extern struct varlena *chunk_scan_data(const ChunkScan *scan);

/* Deletes the chunks that the scan has not returned yet, damaged or not. */
extern void chunk_scan_delete_rest(ChunkScan *scan);

extern void chunk_scan_end(ChunkScan *scan);

#endif
