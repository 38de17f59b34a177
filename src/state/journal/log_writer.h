/*
 * Adds a store's pieces to their table, and deletes those that no retained
 * version needs.  It lives in the query's worker, wherever the pieces are made.
 */
#ifndef STREAMING_LOG_WRITER_H
#define STREAMING_LOG_WRITER_H

#include "state/journal/piece.h"
#include "state/open.h"

typedef struct LogWriter LogWriter;

/* For the versions after the request's, in the current context. */
extern LogWriter *log_writer_create(const StateRequest *request);

/* Takes a sealed piece. */
extern void log_writer_add(LogWriter *writer, PieceId id, const char *piece);

/* Deletes some of what precedes the base of "oldest", and returns whether more is left. */
extern bool log_writer_trim(LogWriter *writer, int64 oldest);

#endif
