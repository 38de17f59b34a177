/*
 * How far a table source has been read.
 */
#ifndef STREAMING_POSITION_H
#define STREAMING_POSITION_H

#include "source/id_set.h"

typedef struct Position
{
	int64 history_rows; /* the history is read first */
	IdSet chunks;		/* read to their end, or known never to come */
	int64 split_chunk;	/* not among those; it is finished before any other */
	int split_rows;		/* how many of its rows are read; 0 if no chunk is split */
} Position;

/* As in "v1 history=500 chunks=0-57,59 split=60:12". */
extern char *position_format(const Position *position);

/* Text that position_format() did not write raises ERRCODE_DATA_CORRUPTED. */
extern Position position_parse(const char *text);

#endif
