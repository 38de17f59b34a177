/*
 * Netting the batch of a source that retracts, so that a row that came and went is never seen.
 */
#ifndef STREAMING_SOURCE_CHANGES_H
#define STREAMING_SOURCE_CHANGES_H

#include "source/table_state.h"

/* Does any of these chunks of the log remove a row?  If not, there is nothing to net. */
extern bool changes_have_removal(TableSource *source, IdSet chunks);

typedef struct ChangesSpec
{
	TableSource *source;
	const Bitmapset *lacking; /* the ids of columns that some rows lack, and that all then lose */
	bool has_history;
	void (*deliver)(void *reading, const Rows *rows, TimestampTz written_at);
	void *reading;
} ChangesSpec;

typedef struct Changes Changes;

extern Changes *changes_begin(const ChangesSpec *spec);

/* First all the rows of the log, each vector with the chunk that it is the whole of; then those of the history. */
extern void changes_add_logged(Changes *changes, const Rows *rows, const struct varlena *chunk);
extern void changes_add_history(Changes *changes, const Rows *rows);

/* Delivers what is left. */
extern void changes_end(Changes *changes);

#endif
