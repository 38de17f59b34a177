/*
 * A writer's buffers: the captured rows that are not yet in a change log.
 */
#ifndef STREAMING_CAPTURE_BUFFER_H
#define STREAMING_CAPTURE_BUFFER_H

#include "catalog/capture.h"
#include "vector/chunk.h"

typedef struct CaptureBuffer CaptureBuffer;

/* Registers the transaction callbacks, once. */
extern void capture_buffers_init(void);

/* A table's buffer, which lasts until capture_buffers_forget().  Reads its queries' backlog limits anew. */
extern CaptureBuffer *capture_buffer_get(const CapturedTable *table);

/* Sets the columns of the rows to come; returns whether they differ from before. */
extern bool capture_buffer_set_columns(CaptureBuffer *buffer, const ChunkColumn *columns, int ncolumns);

extern void capture_buffer_add(CaptureBuffer *buffer, const Datum *values, const bool *nulls);

/* Writes this transaction's rows of a table to its change log now. */
extern void capture_buffer_flush(const CapturedTable *table);

/* Frees all buffers, unless this transaction has used one; returns whether it did. */
extern bool capture_buffers_forget(void);

#endif
