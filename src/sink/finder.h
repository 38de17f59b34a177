/*
 * Finders read the rows that the table holds now, under a new snapshot.
 */
#ifndef STREAMING_SINK_FINDER_H
#define STREAMING_SINK_FINDER_H

#include "sink/key_index.h"
#include "sink/statement.h"

/* Rows of a batch that tie in the index's order, and the table's rows that tie with them. */
typedef struct SinkGroup
{
	SinkRow *probe; /* any of the batch's */
	int first_wanted;
	int nwanted;
	int first_found;
	int nfound;
	int limit; /* in a run that visits: the finder may stop after so many rows */
} SinkGroup;

/* Some groups, in the index's order, with the arrays that they point into. */
typedef struct SinkRun
{
	SinkGroup *groups;
	int ngroups;
	SinkRows wanted;
	SinkRows found;
	SinkArena arena;

	/* NULL, or what takes each row in place of "found", and says whether its group wants more. */
	bool (*visit)(struct SinkRun *run, SinkGroup *group, const SinkRow *row);
} SinkRun;

/* Copies a row into the run.  Those of one group must be added in a row. */
static inline void
sink_run_add_found(SinkRun *run, SinkGroup *group, const SinkRow *row, TupleDesc desc)
{
	if (group->nfound++ == 0)
		group->first_found = run->found.count;
	sink_rows_add(&run->found, sink_row_copy(row, desc, &run->arena));
}

typedef struct SinkFinder
{
	/* Adds the table's rows to each group.  Leaves garbage in the current context. */
	void (*find)(struct SinkFinder *finder, SinkRun *run);
} SinkFinder;

/* These live in the target's context.  The first is for direct_reads, and needs a real index; the last is for no key. */
extern SinkFinder *sink_index_finder_create(const SinkTarget *target, const SinkKeyIndex *index);
extern SinkFinder *sink_planned_finder_create(const SinkTarget *target, const SinkKeyIndex *index);
extern SinkFinder *sink_whole_finder_create(const SinkTarget *target);

/* Fills in a row, without copying its values, from a slot of the table itself. */
static inline void
sink_target_read_row(const SinkTarget *target, TupleTableSlot *slot, SinkRow *row)
{
	bool *nulls = sink_row_nulls(row, target->desc);

	slot_getallattrs(slot);
	for (int i = 0; i < target->desc->natts; i++)
	{
		row->values[i] = slot->tts_values[target->attnums[i] - 1];
		nulls[i] = slot->tts_isnull[target->attnums[i] - 1];
	}
	row->relid = target->relid;
	row->tid = slot->tts_tid;
}

/* A statement that gives all rows of the table, and a way to read each. */
extern SinkStatement *sink_scan_create(const SinkTarget *target);
extern void sink_scan_read(TupleTableSlot *slot, TupleDesc desc, SinkRow *row);

#endif
