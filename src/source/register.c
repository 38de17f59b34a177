/*
 * Registering a query's sources.
 *
 * Registration runs with the tables' writers locked out.  Every chunk id drawn
 * until then is therefore settled and counts as consumed, and every later chunk
 * has the query's columns.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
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
#include "catalog/view.h"
#include "catalog/subscription.h"
#include "source/register.h"
#include "source/repair.h"
#include "source/shards.h"
#include "source/table_lock.h"
#include "source/table_source.h"
#include "source/table_state.h"

void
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
Bitmapset *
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
Bitmapset *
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

/* Writers are locked out.  An entry that is replaced hands on its columns' ids. */
SourceEntry
register_entry(int32 query, int32 number, int32 capture, const SourceSpec *spec, const Bitmapset *read, const SourceEntry *replaced, RecentColumns recent)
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

	entry = register_entry(query, number, captured->capture, spec, read, NULL, (RecentColumns){0});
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
