/*
 * SQL statements that are prepared once, and read their input as a relation.
 */
#ifndef STREAMING_SINK_STATEMENT_H
#define STREAMING_SINK_STATEMENT_H

#include "executor/tuptable.h"

/* The relation that a statement reads.  Its columns are named c0, c1 and so on. */
#define SINK_INPUT "streaming_sink_input"

typedef struct SinkStatement SinkStatement;
typedef void (*SinkResultCallback)(void *argument, TupleTableSlot *slot);

/*
 * Lives in the current context.  The input has the columns of "desc", then
 * columns of the further types.  With "probes", the table is reached by index
 * or TID however small it looks now, because the plan is kept as it grows.
 */
extern SinkStatement *sink_statement_create(const char *sql, TupleDesc desc, const Oid *further_types,
											int nfurther, bool probes);

/* Forgets the input, which a failed transaction may have left behind. */
extern void sink_statement_forget(SinkStatement *statement);

/* Adds an input row.  The first one allocates in "context", which must last until the run. */
extern void sink_statement_add(SinkStatement *statement, MemoryContext context,
							   const Datum *values, const bool *nulls, const Datum *further);

extern int64 sink_statement_pending(const SinkStatement *statement);

/*
 * Runs under a new snapshot, uses up the input, and returns the command's row
 * count.  A SELECT gives its rows to the callback.
 */
extern int64 sink_statement_run(SinkStatement *statement, SinkResultCallback callback, void *argument);

/* Raises the error, if any, that the statement meets with no input.  It leaves no trace. */
extern void sink_statement_probe(SinkStatement *statement);

/* Is that this error? */
extern bool sink_statement_always_meets(SinkStatement *statement, const ErrorData *error);

/* Gets an input row, with its further columns. */
typedef void (*SinkRefusalCallback)(void *argument, TupleTableSlot *slot, ErrorData *error);

/* Runs for all input rows but those that raise a data error.  The count includes these. */
extern int64 sink_statement_run_carefully(SinkStatement *statement, SinkRefusalCallback refuse, void *argument);

/* Runs a utility command. */
extern void sink_run_command(const char *sql);

#endif
