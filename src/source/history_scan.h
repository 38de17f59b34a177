/*
 * Encoding a table's rows as chunks, by several processes if need be.
 *
 * The table is cut into stretches of pages, numbered in its order.  Each scan
 * claims the next one that no other has, and a chunk stays within a stretch.
 */
#ifndef STREAMING_HISTORY_SCAN_H
#define STREAMING_HISTORY_SCAN_H

#include "nodes/pg_list.h"

#include "vector/chunk.h"

/* What the scans of a table share.  It holds no pointer, so a copy serves as well until the first scan begins. */
typedef struct HistoryWork HistoryWork;

/* The columns are placed by the attribute numbers of "table".  Its leaves are locked, and the snapshot is taken. */
extern HistoryWork *history_work_create(Oid table, const ChunkColumn *columns, int ncolumns, List *leaves);

/* Makes stretches short enough to share, in place of one for each leaf.  Returns false if a leaf cannot be read so. */
extern bool history_work_divide(HistoryWork *work);

extern Size history_work_size(const HistoryWork *work);
extern int64 history_work_pages(const HistoryWork *work);
extern int64 history_work_stretches(const HistoryWork *work);

typedef struct HistoryChunk
{
	int64 stretch;
	bool ends_stretch;
	int rows;		   /* only a chunk that ends a stretch may have none */
	double pages_done; /* of all the leaves, up to its last row */
	bytea *data;
} HistoryChunk;

typedef struct HistoryScan HistoryScan;

/* Reads under the active snapshot.  Lives in the current context. */
extern HistoryScan *history_scan_begin(HistoryWork *work);

/* Returns false once no stretch is left.  The caller frees the chunk's data. */
extern bool history_scan_next(HistoryScan *scan, HistoryChunk *chunk);

extern void history_scan_end(HistoryScan *scan);

#endif
