/*
 * Telling whether an error comes from an expression that reads only static tables.
 *
 * A copy of a fragment's SELECT reads one parameter before each such expression,
 * and another after it.  So a hook on parameters knows where an error has struck.
 */
#ifndef STREAMING_STATIC_PROBE_H
#define STREAMING_STATIC_PROBE_H

#include "nodes/params.h"
#include "nodes/parsenodes.h"

/* The copy, or NULL if the query has no such expression that can fail. */
extern Query *static_probe_query(const Query *query);

/* The parameters to run it with, in the current context.  They keep "*inside" true while such an expression is evaluated. */
extern ParamListInfo static_probe_params(bool *inside);

#endif
