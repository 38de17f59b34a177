/*
 * Gives rows with weights the bounds of their sessions, so that they can be grouped
 * like any others.  The last two keys are the start and the end: of a row's own span
 * in the input, and of its session in the output.
 */
#ifndef STREAMING_SESSION_ROWS_H
#define STREAMING_SESSION_ROWS_H

#include "operator/operator.h"

#define SESSION_ROWS_STORES 3

typedef struct SessionRows SessionRows;

/* Adds its stores to "state".  Their values are records. */
extern SessionRows *session_rows_create(TupleDesc input, int nkeys, OperatorState *state, RowConsumer *output);

/* Takes back the rows of each session that these touch. */
extern void session_rows_add(SessionRows *self, const Rows *input);

/* Outputs the rows of the sessions that have taken their place. */
extern void session_rows_finish(SessionRows *self);

#endif
