/*
 * Registering a query's sources, and undoing that.
 *
 * Registration runs with the tables' writers locked out.  Every chunk id drawn
 * until then is therefore settled and counts as consumed, and every later chunk
 * has the query's columns.
 *
 * Whoever removes a source first takes its table's removal lock, to the end of
 * the transaction, so that exactly one query is a table's last.  Registration
 * must not wait for that lock: it holds one on the table, which the last needs.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "capture/buffer.h"
#include "capture/capture.h"
#include "capture/change_log.h"
#include "capture/partitions.h"
#include "capture/resync.h"
#include "catalog/citus.h"
#include "catalog/give_up.h"
#include "catalog/view.h"
#include "catalog/subscription.h"
#include "source/repair.h"
#include "source/shards.h"
#include "source/table_lock.h"
#include "runtime/wake.h"
#include "source/table_source.h"
#include "source/table_state.h"

static void
lock_removal(List *relids)
{
	ListCell *cell;

	list_sort(relids, list_oid_cmp);
	foreach(cell, relids)
		LockDatabaseObject(RelationRelationId, lfirst_oid(cell), 0, ExclusiveLock);
}

static void
check_partitions_and_use(Oid relid)
{
	ListCell *cell;

	foreach(cell, citus_manages(relid) ? citus_tables_here(relid) : NIL)
		check_partitions_and_use(lfirst_oid(cell));
	foreach(cell, find_all_inheritors(relid, NoLock, NULL))
	{
		Oid table = lfirst_oid(cell);

		if (get_rel_relkind(table) == RELKIND_FOREIGN_TABLE)
			ereport(ERROR,
					(errcode(ERRCODE_WRONG_OBJECT_TYPE),
					 errmsg("cannot use \"%s\" as a source", get_rel_name(relid)),
					 errdetail("Its partition \"%s\" is a foreign table.", get_rel_name(table))));

		/* The rows of a running statement would be in the history and be captured too, or be in neither. */
		if (partition_may_be_written(table))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_IN_USE),
					 errmsg("cannot create or reset a streaming query on \"%s\" inside a statement that may be writing to it",
							get_rel_name(table)),
					 errhint("Do that in a statement of its own.")));
	}
}

/* Adds the event time's columns.  Attribute 0 stands for all. */
static Bitmapset *
columns_to_capture(Relation table, const Bitmapset *read, Expr *event_time)
{
	Bitmapset *timed = NULL;
	Bitmapset *columns = NULL;

	pull_varattnos((Node *) event_time, 1, &timed);
	for (int attnum = 1; attnum <= RelationGetNumberOfAttributes(table); attnum++)
	{
		if (TupleDescAttr(RelationGetDescr(table), attnum - 1)->attisdropped)
			continue;
		if (bms_is_member(attnum, read) || bms_is_member(0, read) ||
			bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, timed))
			columns = bms_add_member(columns, attnum);
	}
	return columns;
}

/* A virtual column has no value to capture. */
static Bitmapset *
widened_columns(Oid relid, const Bitmapset *read, bool whole_rows)
{
	Relation table = table_open(relid, AccessShareLock);
	Bitmapset *columns = bms_copy(read);

	for (int attnum = 1; whole_rows && attnum <= RelationGetNumberOfAttributes(table); attnum++)
	{
		char generated = TupleDescAttr(RelationGetDescr(table), attnum - 1)->attgenerated;

		if (generated == '\0' || generated == ATTRIBUTE_GENERATED_STORED)
			columns = bms_add_member(columns, attnum);
	}
	table_close(table, NoLock);
	return columns;
}

static Oid
create_source_view(const SourceEntry *entry, Relation table, const Bitmapset *columns, Expr *event_time)
{
	ParseState *parser = make_parsestate(NULL);
	Query *query = makeNode(Query);
	RangeTblRef *from = makeNode(RangeTblRef);
	int attnum = -1;

	from->rtindex = addRangeTableEntryForRelation(parser, table, AccessShareLock, NULL, true, true)->p_rtindex;
	while ((attnum = bms_next_member(columns, attnum)) >= 0)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(table), attnum - 1);
		Var *column = makeVar(1, attnum, attribute->atttypid, attribute->atttypmod, attribute->attcollation, 0);
		int number = list_length(query->targetList) + 1;

		markVarForSelectPriv(parser, column);
		query->targetList =
			lappend(query->targetList, makeTargetEntry((Expr *) column, number, psprintf("column_%d", number), false));
	}
	if (event_time != NULL)
		query->targetList =
			lappend(query->targetList, makeTargetEntry(event_time, list_length(query->targetList) + 1, "event_time", false));

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = parser->p_rtable;
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = parser->p_rteperminfos;
#endif
	query->jointree = makeFromExpr(list_make1(from), NULL);
	return view_create(psprintf("source_%d_%d", entry->query, entry->source), query);
}

/*
 * A column keeps the id that other queries know it by.  An id that no query has
 * can be given again, since nobody will read it from the older chunks.
 */
static int16 *
assign_column_ids(int32 capture, Relation table, const Bitmapset *columns)
{
	int16 *by_attnum = palloc0((RelationGetNumberOfAttributes(table) + 1) * sizeof(int16));
	int16 *ids = palloc(bms_num_members(columns) * sizeof(int16));
	Bitmapset *taken = bms_make_singleton(WEIGHT_COLUMN_ID);
	int16 unused = 0;
	int attnum = -1;
	ListCell *cell;

	foreach(cell, source_entries_of_capture(capture))
	{
		SourceEntry *other = lfirst(cell);
		SourceDefinition definition;
		bool defined = source_definition_read(other, &definition);

		for (int i = 0; i < other->ncolumns; i++)
		{
			taken = bms_add_member(taken, other->column_ids[i]);
			if (defined && definition.columns[i]->varattno <= RelationGetNumberOfAttributes(table))
				by_attnum[definition.columns[i]->varattno] = other->column_ids[i];
		}
	}

	for (int i = 0; (attnum = bms_next_member(columns, attnum)) >= 0; i++)
	{
		while (bms_is_member(unused, taken))
			unused++;
		ids[i] = by_attnum[attnum] != 0 ? by_attnum[attnum] : unused++;
	}
	return ids;
}

static void
copy_history_if_small(const SourceEntry *entry, Oid relid)
{
	List *leaves = history_lock_leaves(relid, entry->retracts);

	if (!history_is_small(leaves))
		return;

	/* The transaction's own snapshot may be older than the lock. */
	PushCopiedSnapshot(GetLatestSnapshot());
	history_copy(table_source_open(entry, false), leaves, false);
	PopActiveSnapshot();
}

/* What the backlog lacks of the columns that are captured. */
typedef struct RecentColumns
{
	Bitmapset *attnums;
	int64 first_chunk; /* that has them */
} RecentColumns;

/* Writers are locked out.  An entry that is replaced hands on its columns' ids. */
static SourceEntry
insert_entry(int32 query, int32 number, int32 capture, const SourceSpec *spec, const Bitmapset *read, const SourceEntry *replaced, RecentColumns recent)
{
	Relation table = table_open(spec->relid, NoLock);
	Bitmapset *columns = columns_to_capture(table, read, spec->event_time);
	SourceEntry entry = {
		.query = query,
		.source = number,
		.capture = capture,
		.ncolumns = bms_num_members(columns),
		.column_ids = assign_column_ids(capture, table, columns),
		.delay = spec->delay,
		.max_future = spec->max_future,
		.idle_timeout = spec->idle_timeout,
		.with_history = spec->with_history,
		.retracts = spec->retracts,
		.max_rows_per_batch = spec->max_rows_per_batch,
		.registered_at = replaced != NULL ? replaced->registered_at : GetCurrentTimestamp(),
		.recent_from = recent.first_chunk,
	};

	for (int i = 0, attnum = -1; (attnum = bms_next_member(columns, attnum)) >= 0; i++)
	{
		if (bms_is_member(attnum, recent.attnums))
			entry.recent_ids = bms_add_member(entry.recent_ids, entry.column_ids[i]);
	}
	if (spec->retracts)
		table_source_check_retractable(table);
	if (replaced != NULL)
	{
		relation_drop_if_exists(replaced->view);
		source_entry_delete(replaced);
	}
	entry.view = create_source_view(&entry, table, columns, spec->event_time);
	source_entry_insert(&entry);
	CacheInvalidateRelcache(table);
	table_close(table, NoLock);
	return entry;
}

static void
warn_of_coming_copy(Oid relid)
{
	ListCell *cell;

	foreach(cell, feeds_of_table(relid))
	{
		if (!((const Feed *) lfirst(cell))->awaits_copy)
			continue;
		ereport(WARNING,
				errmsg("a subscription has yet to copy table \"%s\"", get_rel_name(((const Feed *) lfirst(cell))->relid)),
				errdetail("The query starts from the latest rows, but will take those of that copy for new ones."),
				errhint("Create the query once the copy is over."));
		return;
	}
}

static void
register_source(int32 query, int32 number, const SourceSpec *spec, const Bitmapset *read, ShardScope scope)
{
	CapturedTable *captured = captured_table_by_relid(spec->relid, spec->retracts);
	Position start = {0};
	SourcePositions positions;
	SourceEntry entry;

	if (captured == NULL)
		captured = capture_install(spec->relid, spec->retracts);
	else
		table_source_repair_capture(captured);
	capture_buffer_flush(captured);

	entry = insert_entry(query, number, captured->capture, spec, read, NULL, (RecentColumns){0});
	resync_note_past(captured, query);

	start.chunks = id_set_range(0, change_log_last_id(captured->chunk_ids) + 1);
	positions.history_rows = spec->with_history ? HISTORY_PENDING : 0;
	positions.initial = position_format(&start);
	positions.released = positions.initial;
	source_positions_write(&entry, &positions);
	source_shards_register(&entry, spec->relid, scope);
	CommandCounterIncrement();

	if (spec->with_history)
		copy_history_if_small(&entry, spec->relid);
	else
		warn_of_coming_copy(spec->relid);
}

void
table_sources_register(int32 query, const SourceSpec *specs, Bitmapset **columns, int count, bool whole_rows, ShardScope scope)
{
	List *relids = NIL;
	ListCell *cell;

	for (int i = 0; i < count; i++)
		relids = list_append_unique_oid(relids, specs[i].relid);
	lock_tables_in_tries(relids, ShareRowExclusiveLock);

	foreach(cell, relids)
	{
		table_source_check(lfirst_oid(cell));
		source_shards_check_table(lfirst_oid(cell), scope);
		check_partitions_and_use(lfirst_oid(cell));
	}
	for (int i = 0; i < count; i++)
		register_source(query, i, &specs[i], widened_columns(specs[i].relid, columns[i], whole_rows), scope);
}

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

		(void) insert_entry(query, number, source->entry.capture, &specs[number], captured, &source->entry, recent);
		CommandCounterIncrement();
	}
}

static void
remove_sources(int32 query)
{
	ListCell *cell;

	table_sources_discard_history(query);
	foreach(cell, source_entries_of_query(query))
		relation_drop_if_exists(((SourceEntry *) lfirst(cell))->view);
	source_entries_delete(query);
	resync_forget(query);
	sharded_sources_delete(query);
	CommandCounterIncrement();
}

/* The table keeps its capture, with fewer columns and without the chunks that only this query held. */
static void
narrow_capture(const CapturedTable *table)
{
	IdSet trimmed = {0};

	if (get_rel_relkind(table->relid) == '\0' || get_rel_relkind(table->change_log) == '\0')
		return;
	CacheInvalidateRelcacheByRelid(table->relid);
	trim_change_log(table, &trimmed);

	/* For what the other queries release before this commits, if they then end. */
	slots_request_scout_at_commit();
}

/* The query's captured tables that are not among these sources, with their removal locks. */
static List *
tables_to_leave(int32 query, const SourceSpec *kept, int nkept)
{
	List *captures = NIL;
	List *relids = NIL;
	List *tables = NIL;
	ListCell *cell;

	foreach(cell, source_entries_of_query(query))
	{
		CapturedTable *table = captured_table_by_number(((SourceEntry *) lfirst(cell))->capture);
		bool stays = table == NULL || list_member_int(captures, table->capture);

		for (int i = 0; i < nkept && !stays; i++)
			stays = kept[i].relid == table->relid && kept[i].retracts == table->retracts;
		if (stays)
			continue;
		captures = lappend_int(captures, table->capture);
		relids = lappend_oid(relids, table->relid);
		tables = lappend(tables, table);
	}
	lock_removal(relids);
	return tables;
}

/* Citus runs DDL on a table and on its shards through several connections, so one that locked both would wait for itself. */
static bool
keeps_triggers(const CapturedTable *table, bool cascades)
{
	return cascades && citus_manages(table->relid);
}

/* Last, and together: whatever is waited for after a table's lock stalls its writers. */
static void
leave_tables(List *tables, bool cascades)
{
	List *abandoned = NIL;
	ListCell *cell;

	foreach(cell, tables)
	{
		CapturedTable *table = lfirst(cell);

		if (source_entries_of_capture(table->capture) != NIL)
			continue;
		if (!keeps_triggers(table, cascades))
			abandoned = lappend_oid(abandoned, table->relid);
		abandoned = lappend_oid(abandoned, table->change_log);
	}
	if (abandoned != NIL)
		lock_tables_in_tries(abandoned, AccessExclusiveLock);

	foreach(cell, tables)
	{
		CapturedTable *table = lfirst(cell);

		/* A query may have come while we waited. */
		if (list_member_oid(abandoned, table->change_log) && source_entries_of_capture(table->capture) == NIL)
			capture_remove(table, !keeps_triggers(table, cascades));
		else
			narrow_capture(table);
	}
	CommandCounterIncrement();
}

void
table_sources_register_anew(int32 query, const SourceSpec *specs, Bitmapset **columns, int count, bool whole_rows, ShardScope scope)
{
	List *tables = tables_to_leave(query, specs, count);

	/* Chunks that this leaves go with the next trimming. */
	(void) table_sources_discard_log(query);
	remove_sources(query);
	table_sources_register(query, specs, columns, count, whole_rows, scope);

	/* Only now: the DDL that we waited for may have left a gap. */
	give_up_delete(query);
	CommandCounterIncrement();
	leave_tables(tables, false);
}

void
table_sources_unregister(int32 query, bool cascades)
{
	List *tables = tables_to_leave(query, NULL, 0);

	remove_sources(query);
	give_up_delete(query);
	backlog_limit_write(query, NO_BACKLOG_LIMIT);
	CommandCounterIncrement();
	leave_tables(tables, cascades);
}
