/*
 * Reading a table's history with the server's parallel workers.
 */
#ifndef STREAMING_HISTORY_PARALLEL_H
#define STREAMING_HISTORY_PARALLEL_H

#include "source/history_scan.h"

/* Runs in parallel mode: it may insert rows, but not change any or take a snapshot. */
typedef void (*HistoryChunkWriter)(void *arg, const HistoryChunk *chunk);

/*
 * Hands all chunks to "write", in the table's order and in this process.
 * Returns false, having done nothing, if the table is not to be read in parallel.
 */
extern bool history_read_in_parallel(HistoryWork *work, HistoryChunkWriter write, void *arg);

#endif
