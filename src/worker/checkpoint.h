/*
 * Where a query stands: what its logs say, checked against each other.
 */
#ifndef STREAMING_CHECKPOINT_H
#define STREAMING_CHECKPOINT_H

#include "catalog/batch_log.h"
#include "source/source.h"

typedef struct Checkpoint
{
	/* Of the last committed batch; before the first, their batch id is -1. */
	OffsetEntry offsets;
	CommitEntry commit;
} Checkpoint;

typedef struct Recovery
{
	Checkpoint checkpoint;
	OffsetEntry *unfinished; /* a batch that was logged but not committed, or NULL */
	int64 oldest_batch;		 /* in the logs */
} Recovery;

/* Needs the history to be there.  Raises ERRCODE_DATA_CORRUPTED if the logs do not agree. */
extern Recovery checkpoint_recover(int32 query, List *sources);

/* Reads just the last commit; returns false if there is none. */
extern bool checkpoint_read(int32 query, int nsources, Checkpoint *checkpoint);

/* The sum of the sources' backlogs; "checkpoint" is NULL before the first commit. */
extern SourceBacklog checkpoint_backlog(const Checkpoint *checkpoint, List *sources);

extern Checkpoint checkpoint_copy(const Checkpoint *checkpoint);

/* The latest offsets under the active snapshot. */
extern Offsets offsets_latest(List *sources, const Offsets *start);

static inline SourceOffset
offsets_get(const Offsets *offsets, int source)
{
	return (SourceOffset){offsets->positions[source], offsets->rows[source]};
}

/* Copies the position, which may be that of a checkpoint that these offsets will replace. */
static inline void
offsets_set(Offsets *offsets, int source, SourceOffset offset)
{
	offsets->positions[source] = pstrdup(offset.position);
	offsets->rows[source] = offset.rows;
}

#endif
