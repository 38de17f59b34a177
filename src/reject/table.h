/*
 * The rows that a batch sets aside for the table of option "rejects".
 *
 * They wait in a tuplestore until the batch's end, so adding one touches no
 * table, and is not undone with a subtransaction.  Without the option, adding
 * does nothing.  A process runs one query, so there is one such store.
 */
#ifndef STREAMING_REJECT_TABLE_H
#define STREAMING_REJECT_TABLE_H

#include "vector/vector.h"

typedef enum RejectReason
{
	REJECT_LATE,
	REJECT_ERROR
} RejectReason;

/* A table may lack those from REJECTS_REQUIRED on. */
typedef enum RejectsColumn
{
	REJECTS_BATCH_ID,
	REJECTS_REASON,
	REJECTS_ERROR_MESSAGE,
	REJECTS_DATA,
	REJECTS_QUERY_NAME,
	REJECTS_SOURCE,
	REJECTS_ROW_LITERAL,
	REJECTS_COLUMNS
} RejectsColumn;

#define REJECTS_REQUIRED REJECTS_QUERY_NAME

extern TupleDesc rejects_columns(void);
extern TupleDesc rejects_some_columns(const int *columns, int count);

/* Starts to keep rows, until rejects_end() or the end of the transaction. */
extern void rejects_begin(const char *query_name, int64 batch_id);

extern bool rejects_are_kept(void);

/* A row of a source's vectors, as Source.read pushes them.  The message may be NULL. */
extern void rejects_add_source_row(Oid relid, const Rows *rows, int row, RejectReason reason, const char *message);

/* A row that the query has made, which no source has. */
extern void rejects_add_result_row(TupleDesc columns, const Datum *values, const bool *nulls, RejectReason reason, const char *message);

extern int64 rejects_pending(void);

/* Pushes the rows, in rejects_columns(), and keeps no more.  The consumer may be NULL if none is pending. */
extern void rejects_end(RowConsumer *consumer);

/* In a partition worker, this takes the place of rejects_end().  Its leader keeps what it is sent. */
extern void rejects_send_to_leader(void);
extern void rejects_accept_from_crew(void);

/* Keeps a late row whose source row is not known. */
extern void rejects_add_late_row(TupleDesc columns, const Rows *rows, int row);

#endif
