/*
 * Finds rows through the planner, which knows partitions and row security.
 *
 * No index serves IS NOT DISTINCT FROM, so there is a statement for each
 * pattern of NULLs that keys turn out to have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/typcache.h"

#include "sink/finder.h"

typedef struct Lookup
{
	uint64 null_columns; /* a bit for each column of the index */
	SinkStatement *statement;
} Lookup;

typedef struct PlannedFinder
{
	SinkFinder base;
	const SinkTarget *target;
	const SinkKeyIndex *index;
	List *lookups;

	/* During a find. */
	SinkRun *run;
	SinkRow *row;
} PlannedFinder;

StaticAssertDecl(INDEX_MAX_KEYS <= 64, "a pattern of NULLs must fit in a word");

/* The input's columns after the row's own: its group's number, its hash, and the group's limit. */
static const Oid further_types[] = {INT4OID, INT4OID, INT4OID};

static void
append_scan(StringInfo sql, const SinkTarget *target)
{
	appendStringInfoString(sql, "SELECT ");
	for (int i = 0; i < target->desc->natts; i++)
		appendStringInfo(sql, "t.%s, ", sink_target_column(target, i));
	appendStringInfo(sql, "t.tableoid, t.ctid FROM %s t", target->name);
}

SinkStatement *
sink_scan_create(const SinkTarget *target)
{
	StringInfoData sql;

	initStringInfo(&sql);
	append_scan(&sql, target);
	return sink_statement_create(sql.data, CreateTemplateTupleDesc(0), NULL, 0, false);
}

void
sink_scan_read(TupleTableSlot *slot, TupleDesc desc, SinkRow *row)
{
	memcpy(row->values, slot->tts_values, desc->natts * sizeof(Datum));
	memcpy(sink_row_nulls(row, desc), slot->tts_isnull, desc->natts);
	row->relid = DatumGetObjectId(slot->tts_values[desc->natts]);
	row->tid = *(ItemPointer) DatumGetPointer(slot->tts_values[desc->natts + 1]);
}

static void
append_hash_condition(StringInfo sql, const SinkTarget *target, const SinkKeyIndex *index)
{
	appendStringInfo(sql, " WHERE %s OPERATOR(pg_catalog.=) i.c%d", sink_key_index_expression(target, index, "t."), target->desc->natts + 1);
}

static void
append_column_conditions(StringInfo sql, const SinkTarget *target, const SinkKeyIndex *index, uint64 null_columns)
{
	for (int i = 0; i < index->ncolumns; i++)
	{
		int column = index->columns[i];
		Oid type = TupleDescAttr(target->desc, column)->atttypid;
		char *name = psprintf("t.%s", sink_target_column(target, column));

		appendStringInfoString(sql, i == 0 ? " WHERE " : " AND ");

		/* IS NULL would also match a composite value whose fields are NULL. */
		if (null_columns & (UINT64CONST(1) << i))
			appendStringInfo(sql, "%s IS NOT DISTINCT FROM NULL", name);
		else
			generate_operator_clause(sql, name, type, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
									 psprintf("i.c%d", column), type);
	}
}

static SinkStatement *
get_statement(PlannedFinder *finder, uint64 null_columns)
{
	const SinkTarget *target = finder->target;
	MemoryContext caller;
	StringInfoData sql;
	Lookup *lookup;
	ListCell *cell;

	foreach(cell, finder->lookups)
	{
		lookup = lfirst(cell);
		if (lookup->null_columns == null_columns)
			return lookup->statement;
	}

	/* OFFSET keeps the table on the inner side, so that a group's rows come together. */
	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT found.*, i.c%d FROM " SINK_INPUT " i, LATERAL (", target->desc->natts);
	append_scan(&sql, target);
	if (finder->index->is_hashed)
		append_hash_condition(&sql, target, finder->index);
	else
		append_column_conditions(&sql, target, finder->index, null_columns);
	if (target->spec->method == SINK_WEIGHTED)
		appendStringInfo(&sql, " LIMIT i.c%d", target->desc->natts + 2);
	appendStringInfoString(&sql, " OFFSET 0) found");

	caller = MemoryContextSwitchTo(target->context);
	lookup = palloc(sizeof(Lookup));
	lookup->null_columns = null_columns;
	lookup->statement = sink_statement_create(sql.data, target->desc, further_types, lengthof(further_types),
											  OidIsValid(finder->index->oid));
	finder->lookups = lappend(finder->lookups, lookup);
	MemoryContextSwitchTo(caller);
	return lookup->statement;
}

static void
receive_row(void *argument, TupleTableSlot *slot)
{
	PlannedFinder *finder = argument;
	TupleDesc desc = finder->target->desc;
	SinkGroup *group = &finder->run->groups[DatumGetInt32(slot->tts_values[desc->natts + 2])];
	MemoryContext caller = MemoryContextSwitchTo(finder->run->arena.context);

	sink_scan_read(slot, desc, finder->row);
	if (finder->run->visit != NULL)
		(void) finder->run->visit(finder->run, group, finder->row);
	else if (group->nfound == 0 || group->first_found + group->nfound == finder->run->found.count)
		sink_run_add_found(finder->run, group, finder->row, desc);
	else
		elog(ERROR, "rows of one key were not found together");
	MemoryContextSwitchTo(caller);
}

static void
planned_find(SinkFinder *self, SinkRun *run)
{
	PlannedFinder *finder = (PlannedFinder *) self;
	const SinkOrder *order = finder->index->order;
	ListCell *cell;

	finder->run = run;
	foreach(cell, finder->lookups)
		sink_statement_forget(((Lookup *) lfirst(cell))->statement);

	for (int i = 0; i < run->ngroups; i++)
	{
		const SinkRow *probe = run->groups[i].probe;
		const bool *nulls = sink_row_nulls(probe, order->desc);
		Datum further[] = {Int32GetDatum(i), Int32GetDatum(probe->hash), Int32GetDatum(run->groups[i].limit)};
		uint64 null_columns = 0;

		for (int j = 0; j < order->ncolumns; j++)
			null_columns |= (uint64) nulls[order->columns[j]] << j;
		sink_statement_add(get_statement(finder, null_columns), CurrentMemoryContext, probe->values, nulls, further);
	}

	foreach(cell, finder->lookups)
	{
		SinkStatement *statement = ((Lookup *) lfirst(cell))->statement;

		if (sink_statement_pending(statement) > 0)
			sink_statement_run(statement, receive_row, finder);
	}
}

SinkFinder *
sink_planned_finder_create(const SinkTarget *target, const SinkKeyIndex *index)
{
	PlannedFinder *finder = palloc0(sizeof(PlannedFinder));

	finder->base.find = planned_find;
	finder->target = target;
	finder->index = index;
	finder->row = sink_row_create(target->desc);
	return &finder->base;
}
