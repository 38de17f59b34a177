/*
 * Hints for a window function that is called with the wrong arguments.
 */
#ifndef STREAMING_WINDOW_HINT_H
#define STREAMING_WINDOW_HINT_H

#include "nodes/parsenodes.h"

/* For an error whose internal query is the SELECT.  Returns NULL if it is about anything else. */
extern char *window_hint(const ErrorData *error, RawStmt *statement);

#endif
