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

/* As in "v1 history=500 chunks=0-57,59 split=60:12 crc=0123abcd". */
extern char *position_format(const Position *position);

#define POSITION_CHECKSUM_LENGTH 13

/* Writes what ends a position whose text so far is this, and a terminator. */
extern void position_checksum(const char *text, Size length, char *ending);

/* Text that position_format() did not write raises ERRCODE_DATA_CORRUPTED. */
extern Position position_parse(const char *text);

/* Would position_parse() accept the text? */
extern bool position_is_intact(const char *text);

/* Has all that "earlier" had read been read at "later", a split chunk aside? */
extern bool position_includes(const Position *later, const Position *earlier);

#endif
