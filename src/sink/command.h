/*
 * The sink of option foreach_batch: SQL that reads a batch's output as relation
 * "batch", with the batch's id as $1.
 *
 * It is text, and its names are looked up in each batch, as a function's are.
 * All of this runs as the query's owner, under the query's settings.
 */
#ifndef STREAMING_SINK_COMMAND_H
#define STREAMING_SINK_COMMAND_H

#include "nodes/parsenodes.h"
#include "utils/queryenvironment.h"

#include "sink/sink.h"

typedef struct SinkCommand
{
	const char *text;
	const SinkSpec *spec;
	int nselected; /* the spec's further columns are keys that the SELECT leaves out */
	bool updates;  /* in update mode there is also "batch_removed" */
	bool weighted; /* "batch" then has the net changes, and a further column "weight" */
} SinkCommand;

/* A sink in the current context, which the command's text and spec must outlive.  Each batch reads its id from "batch_id". */
extern Sink *sink_command_open(const SinkCommand *command, const int64 *batch_id);

/* The relations that the command may read, with no rows, as EphemeralNamedRelation pointers. */
extern List *sink_command_inputs(const SinkCommand *command);

/* command_check.c: parses and plans it, and checks the rights that it needs, but runs nothing. */
extern void sink_command_check(const SinkCommand *command);

/* The OIDs of the tables into which the text itself inserts.  It has passed the check. */
extern List *sink_command_targets(const char *text);

/* Of a raw statement, or NULL. */
extern WithClause *statement_with_clause(const Node *statement);

#endif
