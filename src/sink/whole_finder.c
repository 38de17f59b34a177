/*
 * Finds the rows of a sink that has no key, so that all are of one group.
 */
#include "postgres.h"

#include "sink/finder.h"
#include "sink/table_reader.h"

typedef struct WholeFinder
{
	SinkFinder base;
	const SinkTarget *target;
	SinkTableReader *reader;
	SinkRun *run; /* during a find */
} WholeFinder;

static void
receive_row(void *argument, SinkRow *row)
{
	WholeFinder *finder = argument;
	MemoryContext caller = MemoryContextSwitchTo(finder->run->arena.context);

	sink_run_add_found(finder->run, &finder->run->groups[0], row, finder->target->desc);
	MemoryContextSwitchTo(caller);
}

static void
whole_find(SinkFinder *self, SinkRun *run)
{
	WholeFinder *finder = (WholeFinder *) self;
	int64 rows = 0;

	Assert(run->ngroups == 1);
	finder->run = run;
	sink_table_reader_run(finder->reader, receive_row, finder);
	for (int i = 0; i < run->wanted.count; i++)
		rows += !run->wanted.items[i]->is_removal;
	sink_table_reader_expect(finder->reader, rows);
}

SinkFinder *
sink_whole_finder_create(const SinkTarget *target)
{
	WholeFinder *finder = palloc0(sizeof(WholeFinder));

	finder->base.find = whole_find;
	finder->target = target;
	finder->reader = sink_table_reader_create(target);
	return &finder->base;
}
