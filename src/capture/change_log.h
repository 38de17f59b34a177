/*
 * Writing chunks to a change log, or to the history table, which starts with
 * the same columns.
 */
#ifndef STREAMING_CHANGE_LOG_H
#define STREAMING_CHANGE_LOG_H

#include "access/heapam.h"
#include "datatype/timestamp.h"

#define HISTORY_CHUNKS "history_chunks"

/* Columns, counted from 0. */
enum
{
	LOG_ID,
	LOG_ROW_COUNT,
	LOG_WRITTEN_AT,
	LOG_DATA,
	LOG_COLUMNS,
	HISTORY_QUERY = LOG_COLUMNS,
	HISTORY_SOURCE,
	HISTORY_COLUMNS
};

/* The greatest id drawn from a sequence so far, or 0. */
extern int64 change_log_last_id(Oid sequence);

/* Draws the next id.  Unlike nextval() it needs no right, and leaves lastval() alone. */
extern int64 change_log_next_id(Oid sequence);

/* Inserts a row with no NULL, and its index entries.  "bulk" may be NULL.  Voids values[LOG_DATA], and returns its stored size. */
extern Size change_log_insert(Relation log, Datum *values, BulkInsertState bulk);

#endif
