/*
 * Reads all rows of the table, under a new snapshot.
 */
#ifndef STREAMING_SINK_TABLE_READER_H
#define STREAMING_SINK_TABLE_READER_H

#include "sink/row.h"
#include "sink/target.h"

typedef struct SinkTableReader SinkTableReader;

/* The row is valid until the function returns. */
typedef void (*SinkRowReceiver)(void *argument, SinkRow *row);

/* Lives in the target's context. */
extern SinkTableReader *sink_table_reader_create(const SinkTarget *target);
extern void sink_table_reader_run(SinkTableReader *reader, SinkRowReceiver receive, void *argument);

/* Says how many rows the table has after the writes that follow a run. */
extern void sink_table_reader_expect(SinkTableReader *reader, int64 rows);

#endif
