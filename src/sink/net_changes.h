/*
 * Nets the sorted rows of a SINK_WEIGHTED batch.
 */
#ifndef STREAMING_SINK_NET_CHANGES_H
#define STREAMING_SINK_NET_CHANGES_H

#include "sink/sorter.h"

typedef struct SinkChange
{
	SinkRow *row;
	int64 weight;
} SinkChange;

typedef struct SinkChanges
{
	SinkChange *items;
	int count;
} SinkChanges;

/*
 * Reads the rows that tie with "*next", and moves it past them.  Gives one
 * change for all with the same bytes, unless their weights cancel.
 */
extern SinkChanges sink_changes_read(SinkSorter *sorter, const SinkOrder *order, SinkRow **next, SinkArena *arena);

#endif
