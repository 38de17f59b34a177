/*
 * Registering a query's sources again, with other columns or settings, while they
 * keep their positions and backlog.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/buffer.h"
#include "capture/change_log.h"
#include "source/register.h"
#include "source/table_lock.h"
#include "source/table_source.h"
#include "source/table_state.h"

static bool
same_span(const Interval *a, const Interval *b)
{
	return a == NULL || b == NULL ? a == b : a->month == b->month && a->day == b->day && a->time == b->time;
}

static Bitmapset *
columns_wanted(const SourceSpec *spec, const Bitmapset *read)
{
	Relation table = table_open(spec->relid, AccessShareLock);
	Bitmapset *columns = columns_to_capture(table, read, spec->event_time);

	table_close(table, NoLock);
	return columns;
}

static bool
is_registered_as(const Source *source, const SourceSpec *spec, const Bitmapset *read)
{
	return bms_equal(source->columns, columns_wanted(spec, read)) && same_span(source->spec.delay, spec->delay) &&
		   same_span(source->spec.max_future, spec->max_future) && source->spec.with_history == spec->with_history &&
		   source->spec.max_rows_per_batch == spec->max_rows_per_batch && same_span(source->spec.idle_timeout, spec->idle_timeout);
}

static Bitmapset *
recent_attnums(const TableSource *source)
{
	Bitmapset *attnums = NULL;

	for (int i = 0; i < source->entry.ncolumns; i++)
	{
		if (bms_is_member(source->columns[i].id, source->entry.recent_ids))
			attnums = bms_add_member(attnums, source->columns[i].position + 1);
	}
	return attnums;
}

/* Its recent columns, while rows without them are still to be read. */
static RecentColumns
still_recent(TableSource *source, const char *committed)
{
	SourcePositions positions = table_source_positions(source);
	Position read = position_parse(committed != NULL ? committed : positions.initial);

	if (read.history_rows >= positions.history_rows && id_set_is_subset(id_set_range(0, source->entry.recent_from), read.chunks))
		return (RecentColumns){0};
	return (RecentColumns){recent_attnums(source), source->entry.recent_from};
}

/* Writers are locked out.  A history that is still to be copied stands for all rows logged until then. */
static RecentColumns
check_backlog_has(TableSource *source, const Bitmapset *needed, const Bitmapset *captured, char *committed)
{
	RecentColumns recent = still_recent(source, committed);
	Bitmapset *added = bms_difference(captured, source->source.columns);
	Bitmapset *lacking = bms_union(added, recent.attnums);
	int missing = bms_next_member(bms_intersect(needed, lacking), -1);
	SourceBacklog backlog;

	if (missing < 0 && bms_is_empty(added))
		return recent;
	if (table_source_positions(source).history_rows == HISTORY_PENDING)
		return (RecentColumns){0};
	PushActiveSnapshot(GetLatestSnapshot());
	backlog = table_measure_backlog(&source->source, committed != NULL ? &(SourceOffset){.position = committed} : NULL);
	PopActiveSnapshot();
	if (backlog.rows == 0)
		return (RecentColumns){0};
	if (missing >= 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("cannot read column \"%s\" of table \"%s\", which the query's backlog lacks",
					   get_attname(source->table.relid, (AttrNumber) missing, false), get_rel_name(source->table.relid)),
				errdetail_plural("%lld row that was captured without it is still to be processed.",
								 "%lld rows that were captured without it are still to be processed.", backlog.rows, (long long) backlog.rows),
				errhint("Let the query catch up first: in one transaction, lock the table IN SHARE MODE, call streaming.process_all_available(), "
						"and alter the query. If a bad row stops it, filter on the columns that it already reads. Or also pass reset => true."));
	ereport(NOTICE,
			errmsg_plural("%lld waiting row of table \"%s\" was captured in part", "%lld waiting rows of table \"%s\" were captured in part",
						  backlog.rows, (long long) backlog.rows, get_rel_name(source->table.relid)),
			errdetail("Any that is rejected will lack the columns that the query does not read, such as \"%s\".",
					  get_attname(source->table.relid, (AttrNumber) bms_next_member(added, -1), false)));
	return (RecentColumns){lacking, change_log_last_id(source->table.chunk_ids) + 1};
}

void
table_sources_alter(int32 query, const SourceSpec *specs, Bitmapset **columns, bool whole_rows, char **committed)
{
	List *changed = NIL;
	List *relids = NIL;
	ListCell *cell;

	foreach(cell, table_sources_open(query, false))
	{
		TableSource *source = lfirst(cell);
		const SourceSpec *spec = &specs[source->entry.source];
		const Bitmapset *read = columns[source->entry.source];

		if (spec->retracts != source->entry.retracts)
			ereport(ERROR,
					errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot change which changes of table \"%s\" the query follows", get_rel_name(spec->relid)),
					errhint("Also pass reset => true."));
		if (is_registered_as(&source->source, spec, widened_columns(spec->relid, read, whole_rows)) &&
			!bms_overlap(columns_wanted(spec, read), recent_attnums(source)))
			continue;

		/* Entries are read without a snapshot, so while one is replaced, a trimmer or writer could miss both. */
		trim_keep_out(&source->table);
		changed = lappend(changed, source);
		relids = lappend_oid(relids, source->table.relid);
	}
	if (changed != NIL)
		lock_tables_in_tries(relids, ShareRowExclusiveLock);
	foreach(cell, changed)
	{
		TableSource *source = lfirst(cell);
		int number = source->entry.source;

		check_partitions_and_use(source->table.relid);
		capture_buffer_flush(&source->table);
		CommandCounterIncrement();

		Bitmapset *captured = columns_wanted(&specs[number], widened_columns(specs[number].relid, columns[number], whole_rows));
		RecentColumns recent = check_backlog_has(source, columns_wanted(&specs[number], columns[number]), captured, committed != NULL ? committed[number] : NULL);

		(void) register_entry(query, number, source->entry.capture, &specs[number], captured, &source->entry, recent);
		CommandCounterIncrement();
	}
}
