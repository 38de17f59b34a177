/*
 * Hints for a SELECT that is spelled as for Spark or Flink.
 */
#ifndef STREAMING_DIALECT_HINT_H
#define STREAMING_DIALECT_HINT_H

/* For an error whose internal query is the SELECT.  Returns NULL if it is about anything else. */
extern char *dialect_hint(const ErrorData *error);

#endif
