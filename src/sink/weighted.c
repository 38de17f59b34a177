/*
 * SINK_WEIGHTED: sorts a batch's rows into the order of the table's index, which
 * brings equal rows together, and nets them.  A first pass takes rows out of the
 * table and a second inserts, so that a unique constraint never meets both.
 *
 * A row is deleted as soon as it is found, and the search for it ends when
 * enough are.  If too few have its bytes, one that equals it will do: a dump
 * keeps neither the sign of a NaN nor the layout of a composite value.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "runtime/compat.h"
#include "runtime/wal.h"
#include "sink/finder.h"
#include "sink/method.h"
#include "sink/net_changes.h"
#include "sink/row_match.h"

#define RUN_GROUPS 1024
#define RUN_BYTES (1024 * 1024)

/* How far the search for a group's rows has come. */
typedef struct Search
{
	SinkChanges changes;
	int64 left;			  /* rows that have yet to go */
	int64 others;		  /* an allowance for rows that only tie in the index */
	SinkRow *successor;	  /* NULL, or what the one row that goes is updated to */
	bool takes_equal;	  /* have the rows with the same bytes run out? */
	bool met_changed_row; /* in this round */
} Search;

typedef struct Weighted
{
	SinkApplier base;
	const SinkTarget *target;
	SinkWriter *writer;
	SinkKeyIndex *index;
	SinkFinder *finder;
	SinkRowMatch *match;
	SinkGroup groups[RUN_GROUPS];
	Search searches[RUN_GROUPS];

	/* During a batch. */
	SinkSorter *sorter;
	bool has_removals;
	bool has_additions;
	SinkRun run;
} Weighted;

static void
weighted_begin(SinkApplier *self)
{
	Weighted *weighted = (Weighted *) self;

	weighted->sorter = sink_sorter_create(weighted->index->order, 1);
	weighted->has_removals = weighted->has_additions = false;
	self->nchanged = 0;
}

static void
weighted_add(SinkApplier *self, SinkRow *row)
{
	Weighted *weighted = (Weighted *) self;

	row->hash = weighted->index->is_hashed ? sink_key_index_hash(weighted->index, row) : 0;
	weighted->has_removals |= row->weight < 0;
	weighted->has_additions |= row->weight > 0;
	sink_sorter_add(weighted->sorter, row);
}

/* If the changes are those of one row that keeps its key and can be updated: what it becomes. */
static SinkRow *
successor_in(const Weighted *weighted, SinkChanges changes)
{
	const SinkChange *items = changes.items;

	if (!weighted->index->is_identifying || changes.count != 2 || items[0].weight != -items[1].weight ||
		(items[0].weight != 1 && items[1].weight != 1) ||
		!sink_row_match_may_update(weighted->match, items[0].row, items[1].row))
		return NULL;
	return items[items[0].weight > 0 ? 0 : 1].row;
}

static bool
matches(const Weighted *weighted, const Search *search, const SinkRow *wanted, const SinkRow *found)
{
	TupleDesc desc = weighted->target->desc;

	if (weighted->index->is_identifying)
		return true;
	if (search->takes_equal)
		return sink_row_match_equal(weighted->match, wanted, found);
	return sink_row_image_equal(wanted, found, desc, NULL, desc->natts);
}

static bool
visit_row(SinkRun *run, SinkGroup *group, const SinkRow *found)
{
	Weighted *weighted = (Weighted *) ((char *) run - offsetof(Weighted, run));
	Search *search = &weighted->searches[group - run->groups];
	SinkWriter *writer = weighted->writer;

	group->nfound++;
	for (int i = 0; i < search->changes.count; i++)
	{
		SinkChange *change = &search->changes.items[i];

		if (change->weight >= 0 || !matches(weighted, search, change->row, found))
			continue;
		if (search->successor != NULL ? writer->update(writer, found, search->successor) : writer->delete (writer, found))
		{
			change->weight++;
			search->left--;
			weighted->base.nchanged++;
		}
		else
			search->met_changed_row = true;
		break;
	}
	return search->left > 0;
}

pg_noreturn static void
report_missing_row(const Weighted *weighted, const Search *search)
{
	const SinkChange *change = search->changes.items;

	while (change->weight >= 0)
		change++;
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("sink \"%s\" lacks a row that the query has to remove", get_rel_name(weighted->target->relid)),
			errdetail("The row is (%s). A command or a trigger has changed or deleted it, or a policy hides it.",
					  sink_row_text(change->row, weighted->target->desc)),
			errhint("Put the row back and start the query again, or fill the sink anew with streaming.alter_query(name, reset => true)."));
}

/* Prepares the next round for a group whose rows have not all been found. */
static void
widen_search(const Weighted *weighted, Search *search, const SinkGroup *group)
{
	if (search->met_changed_row)
		search->met_changed_row = false;
	else if (group->nfound == group->limit)
		search->others = 4 * (search->others + 1);
	else if (!search->takes_equal)
		search->takes_equal = true;
	else
		report_missing_row(weighted, search);
}

static void
remove_run(Weighted *weighted)
{
	SinkRun *run = &weighted->run;

	while (run->ngroups > 0)
	{
		int nleft = 0;

		for (int i = 0; i < run->ngroups; i++)
		{
			run->groups[i].nfound = 0;
			run->groups[i].limit = (int) Min(weighted->searches[i].left + weighted->searches[i].others, PG_INT32_MAX);
		}
		weighted->finder->find(weighted->finder, run);
		for (int i = 0; i < run->ngroups; i++)
		{
			if (weighted->searches[i].left == 0)
				continue;
			widen_search(weighted, &weighted->searches[i], &run->groups[i]);
			weighted->searches[nleft] = weighted->searches[i];
			run->groups[nleft++] = run->groups[i];
		}
		run->ngroups = nleft;
		if (nleft > 0)
			weighted->writer->flush(weighted->writer);
	}
}

/* The steps of the two passes.  Each takes groups until its memory is used, and returns the row that follows them. */
static SinkRow *
remove_some(Weighted *weighted, SinkRow *row)
{
	SinkRun *run = &weighted->run;

	*run = (SinkRun){.groups = weighted->groups, .arena.context = CurrentMemoryContext, .visit = visit_row};
	for (int count = 0; row != NULL && count < RUN_GROUPS && run->arena.used < RUN_BYTES; count++)
	{
		Search search = {sink_changes_read(weighted->sorter, weighted->index->order, &row, &run->arena)};

		for (int i = 0; i < search.changes.count; i++)
			search.left -= Min(search.changes.items[i].weight, 0);
		if (search.left == 0)
			continue;
		search.successor = successor_in(weighted, search.changes);
		weighted->searches[run->ngroups] = search;
		run->groups[run->ngroups++] = (SinkGroup){.probe = search.changes.items[0].row};
	}
	remove_run(weighted);
	return row;
}

static SinkRow *
insert_some(Weighted *weighted, SinkRow *row)
{
	SinkArena arena = {.context = CurrentMemoryContext};

	for (int count = 0; row != NULL && count < RUN_GROUPS && arena.used < RUN_BYTES; count++)
	{
		SinkChanges changes = sink_changes_read(weighted->sorter, weighted->index->order, &row, &arena);

		if (successor_in(weighted, changes) != NULL)
			continue;
		for (int i = 0; i < changes.count; i++)
		{
			for (int64 copies = changes.items[i].weight; copies > 0; copies--)
			{
				CHECK_FOR_INTERRUPTS();
				weighted->writer->insert(weighted->writer, changes.items[i].row);
				weighted->base.nchanged++;
			}
		}
	}
	return row;
}

static void
run_pass(Weighted *weighted, SinkRow *(*step)(Weighted *, SinkRow *) )
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming sink run", ALLOCSET_DEFAULT_SIZES);

	sink_sorter_rewind(weighted->sorter);

	SinkRow *row = sink_sorter_next(weighted->sorter);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	while (row != NULL)
	{
		row = step(weighted, row);
		MemoryContextReset(scratch);
		wal_write_behind();
	}
	MemoryContextSwitchTo(caller);
}

static void
weighted_finish(SinkApplier *self)
{
	Weighted *weighted = (Weighted *) self;

	if (weighted->has_removals)
		run_pass(weighted, remove_some);
	if (weighted->has_additions)
		run_pass(weighted, insert_some);
	sink_sorter_end(weighted->sorter);
}

SinkApplier *
sink_weighted_create(const SinkTarget *target, SinkWriter *writer)
{
	Weighted *weighted = palloc0(sizeof(Weighted));

	weighted->base = (SinkApplier){weighted_begin, weighted_add, weighted_finish};
	weighted->target = target;
	weighted->writer = writer;
	weighted->index = sink_key_index_require(target);
	weighted->match = sink_row_match_create(target, weighted->index);
	if (target->direct_reads && OidIsValid(weighted->index->oid))
		weighted->finder = sink_index_finder_create(target, weighted->index);
	else
		weighted->finder = sink_planned_finder_create(target, weighted->index);
	return &weighted->base;
}
