/*
 * Choosing and comparing the offsets of a table source.
 *
 * Chunks commit out of id order, so a position is a set of ids.
 *
 * No call looks at more chunks than are new or go into the next batch.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "runtime/damage.h"
#include "source/holes.h"
#include "source/table_state.h"

/* Stepping over a shorter run of full chunks would cost more than scanning it. */
#define MIN_FULL_RUN 8

static ChunkScan
scan_log(const TableSource *source, IdSet ids)
{
	return chunk_scan_log(source->table.change_log, ids, GetActiveSnapshot(), AccessShareLock);
}

/* How many rows of a chunk outside position->chunks have been read. */
static int
rows_read_of(const Position *position, int64 id)
{
	return id == position->split_chunk ? position->split_rows : 0;
}

SourceOffset
table_initial_offset(Source *self)
{
	TableSource *source = (TableSource *) self;

	(void) table_source_history_rows(source);
	return (SourceOffset){table_source_positions(source).initial, 0};
}

static void
set_frontier(TableSource *source, IdSet chunks, IdSet full, int64 rows)
{
	MemoryContext outer = MemoryContextSwitchTo(source->context);
	IdSet copy = id_set_copy(chunks);
	IdSet full_copy = id_set_copy(full);

	MemoryContextSwitchTo(outer);
	id_set_free(&source->frontier.chunks);
	id_set_free(&source->frontier.full);
	source->frontier.chunks = copy;
	source->frontier.full = full_copy;
	source->frontier.rows = rows;
	source->frontier.known = true;
}

/* Chunks that were trimmed would pass for holes, so logs that have lost their end must not be resumed from. */
static void
check_not_released(const TableSource *source, const Position *start)
{
	SourcePositions positions;

	if (!source_positions_read(&source->entry, GetActiveSnapshot(), &positions))
		return;

	Position released = position_parse(positions.released);

	if (!position_includes(start, &released))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("offset log and commit log lack batches that have read table \"%s\"", get_rel_name(source->source.spec.relid)),
				errhint_damage());
}

/* Adds a full chunk to a run, and the run to "long_runs" once it is one. */
static void
extend_run(IdRange *run, int64 id, IdSet *long_runs)
{
	if (id != run->end)
		run->first = id;
	run->end = id + 1;
	if (run->end - run->first == MIN_FULL_RUN)
		id_set_append(long_runs, run->first, run->end);
	else if (run->end - run->first > MIN_FULL_RUN)
		id_set_append(long_runs, id, run->end);
}

SourceOffset
table_latest_offset(Source *self, SourceOffset start)
{
	TableSource *source = (TableSource *) self;
	Frontier *frontier = &source->frontier;
	Position from = position_parse(start.position);
	Position latest = {.history_rows = table_source_history_rows(source)};
	IdSet found = {0};
	IdSet full = {0};
	IdRange run = {0};
	ChunkScan scan;
	int64 rows;

	if (frontier->known && frontier->rows >= start.rows && id_set_is_subset(from.chunks, frontier->chunks))
	{
		latest.chunks = frontier->chunks;
		rows = frontier->rows;
	}
	else
	{
		check_not_released(source, &from);
		latest.chunks = from.chunks;
		rows = start.rows + (latest.history_rows - from.history_rows) - from.split_rows;
	}

	scan = scan_log(source, id_set_complement(latest.chunks));
	while (chunk_scan_next_size(&scan))
	{
		id_set_append(&found, scan.id, scan.id + 1);
		rows += scan.row_count;
		if (scan.row_count == VECTOR_ROWS)
			extend_run(&run, scan.id, &full);
	}
	chunk_scan_end(&scan);

	latest.chunks = holes_close_dead(source, id_set_union(latest.chunks, found));
	set_frontier(source, latest.chunks, id_set_subtract(id_set_union(frontier->full, full), from.chunks), rows);
	return (SourceOffset){position_format(&latest), rows};
}

/*
 * Moves a position over at most "limit" rows of the chunks with the given ids,
 * and over the empty ids among them.  Returns how many rows.
 */
static int64
advance(const TableSource *source, Position *position, IdSet ids, int64 limit)
{
	ChunkScan scan = scan_log(source, ids);
	int64 passed_end = ID_END;
	int64 rows = 0;

	while (passed_end == ID_END && chunk_scan_next(&scan))
	{
		int read = rows_read_of(position, scan.id);
		int taken = (int) Min(scan.row_count - read, limit - rows);
		bool whole = read + taken == scan.row_count;

		rows += taken;
		position->split_chunk = scan.id;
		position->split_rows = whole ? 0 : read + taken;
		if (rows == limit)
			passed_end = whole ? scan.id + 1 : scan.id;
	}
	chunk_scan_end(&scan);
	position->chunks = id_set_union(position->chunks, id_set_intersect(ids, id_set_range(0, passed_end)));
	return rows;
}

/* The same for chunks that are not split, stepping over those that are known to be full. */
static int64
advance_quickly(const TableSource *source, Position *position, IdSet ids, int64 limit)
{
	IdSet full = id_set_intersect(ids, source->frontier.full);
	int64 next = 0;
	int64 rows = 0;

	for (int i = 0; i < full.count && rows < limit; i++)
	{
		IdRange run = full.ranges[i];

		rows += advance(source, position, id_set_intersect(ids, id_set_range(next, run.first)), limit - rows);
		next = run.first + Min(run.end - run.first, (limit - rows) / VECTOR_ROWS);
		position->chunks = id_set_union(position->chunks, id_set_range(run.first, next));
		rows += (next - run.first) * VECTOR_ROWS;
	}
	if (rows < limit)
		rows += advance(source, position, id_set_intersect(ids, id_set_range(next, ID_END)), limit - rows);
	return rows;
}

SourceOffset
table_next_offset(Source *self, SourceOffset start, SourceOffset bound, int64 max_rows)
{
	TableSource *source = (TableSource *) self;
	int64 limit = max_rows > 0 ? max_rows : PG_INT64_MAX;
	Position position = position_parse(start.position);
	Position goal = position_parse(bound.position);
	IdSet split = position.split_rows > 0 ? id_set_range(position.split_chunk, position.split_chunk + 1) : (IdSet){0};
	int64 rows;

	if (bound.rows - start.rows <= limit && id_set_is_subset(position.chunks, goal.chunks) &&
		id_set_is_subset(split, goal.chunks))
		return (SourceOffset){pstrdup(bound.position), bound.rows};

	rows = Min(Max(goal.history_rows - position.history_rows, 0), limit);
	position.history_rows += rows;
	if (rows < limit && split.count > 0)
		rows += advance(source, &position, split, limit - rows);
	if (rows < limit)
		rows += advance_quickly(source, &position, id_set_subtract(goal.chunks, position.chunks), limit - rows);
	return (SourceOffset){position_format(&position), start.rows + rows};
}

bool
table_covers(Source *self, SourceOffset offset, SourceOffset goal)
{
	Position reached;
	Position wanted;
	IdSet missing;
	ChunkScan scan;
	bool any;

	if (offset.rows < goal.rows)
		return false;
	reached = position_parse(offset.position);
	wanted = position_parse(goal.position);
	if (reached.history_rows < wanted.history_rows)
		return false;
	if (wanted.split_rows > rows_read_of(&reached, wanted.split_chunk))
		wanted.chunks = id_set_union(wanted.chunks, id_set_range(wanted.split_chunk, wanted.split_chunk + 1));
	missing = id_set_subtract(wanted.chunks, reached.chunks);
	if (missing.count == 0)
		return true;

	/* The goal may just have closed more holes. */
	scan = scan_log((TableSource *) self, missing);
	any = chunk_scan_next(&scan);
	chunk_scan_end(&scan);
	return !any;
}
