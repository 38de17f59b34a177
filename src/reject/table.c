/*
 * The rows that a batch sets aside for the table of option "rejects".
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "catalog/view.h"
#include "reject/row_json.h"
#include "reject/table.h"
#include "runtime/crew.h"

typedef struct Rejects
{
	MemoryContext context;
	MemoryContext row_context;
	MemoryContextCallback on_reset;
	const char *query_name;
	int64 batch_id;
	TupleDesc columns;
	Tuplestorestate *rows;

	/* The source of the last row. */
	Oid source;
	TupleDesc source_columns;
	char *source_name;
} Rejects;

static Rejects *rejects = NULL;

TupleDesc
rejects_columns(void)
{
	static const char *const names[REJECTS_COLUMNS] = {"batch_id", "reason", "error_message", "data", "query_name", "source", "row_literal"};
	static const Oid types[REJECTS_COLUMNS] = {INT8OID, TEXTOID, TEXTOID, JSONBOID, TEXTOID, TEXTOID, TEXTOID};
	TupleDesc columns = CreateTemplateTupleDesc(REJECTS_COLUMNS);

	for (int i = 0; i < REJECTS_COLUMNS; i++)
		TupleDescInitEntry(columns, (AttrNumber) (i + 1), names[i], types[i], -1, 0);
	return columns;
}

TupleDesc
rejects_some_columns(const int *columns, int count)
{
	TupleDesc all = rejects_columns();
	TupleDesc some = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
		TupleDescCopyEntry(some, (AttrNumber) (i + 1), all, (AttrNumber) (columns[i] + 1));
	return some;
}

static void
forget_rejects(void *argument)
{
	if (rejects == argument)
		rejects = NULL;
}

void
rejects_begin(const char *query_name, int64 batch_id)
{
	MemoryContext context = AllocSetContextCreate(TopTransactionContext, "streaming rejects", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);
	Rejects *begun = palloc(sizeof(Rejects));

	*begun = (Rejects){
		.context = context,
		.row_context = AllocSetContextCreate(context, "streaming rejected row", ALLOCSET_DEFAULT_SIZES),
		.on_reset = {.func = forget_rejects, .arg = begun},
		.query_name = query_name,
		.batch_id = batch_id,
		.columns = rejects_columns(),
		.rows = tuplestore_begin_heap(false, false, work_mem)};
	MemoryContextRegisterResetCallback(context, &begun->on_reset);
	MemoryContextSwitchTo(outer);
	rejects = begun;
}

bool
rejects_are_kept(void)
{
	return rejects != NULL;
}

static void
keep_row(RowJson json, const char *source, RejectReason reason, const char *message)
{
	const char *texts[REJECTS_COLUMNS] = {
		[REJECTS_REASON] = reason == REJECT_LATE ? "late" : "error",
		[REJECTS_ERROR_MESSAGE] = message,
		[REJECTS_QUERY_NAME] = rejects->query_name,
		[REJECTS_SOURCE] = source,
		[REJECTS_ROW_LITERAL] = json.literal};
	Datum values[REJECTS_COLUMNS] = {[REJECTS_BATCH_ID] = Int64GetDatum(rejects->batch_id), [REJECTS_DATA] = JsonbPGetDatum(json.data)};
	bool nulls[REJECTS_COLUMNS];

	for (int i = 0; i < REJECTS_COLUMNS; i++)
	{
		nulls[i] = texts[i] == NULL && i != REJECTS_BATCH_ID && i != REJECTS_DATA;
		if (texts[i] != NULL)
			values[i] = CStringGetTextDatum(texts[i]);
	}
	tuplestore_putvalues(rejects->rows, rejects->columns, values, nulls);
}

static void
describe_source(Oid relid)
{
	MemoryContext outer = MemoryContextSwitchTo(rejects->context);
	Relation table = table_open(relid, AccessShareLock);

	rejects->source_columns = CreateTupleDescCopy(RelationGetDescr(table));
	rejects->source_name = relation_qualified_name(relid);
	rejects->source = relid;
	table_close(table, NoLock);
	MemoryContextSwitchTo(outer);
}

void
rejects_add_source_row(Oid relid, const Rows *rows, int row, RejectReason reason, const char *message)
{
	if (rejects == NULL)
		return;
	if (rejects->source != relid)
		describe_source(relid);

	MemoryContext outer = MemoryContextSwitchTo(rejects->row_context);
	int width = rejects->source_columns->natts;
	Datum *values = palloc(width * sizeof(Datum));
	bool *nulls = palloc(width * sizeof(bool));
	bool *absent = palloc(width * sizeof(bool));

	for (int i = 0; i < width; i++)
	{
		absent[i] = i >= rows->ncolumns || rows->columns[i].values == NULL;
		nulls[i] = absent[i] || vector_is_null(&rows->columns[i], row);
		values[i] = nulls[i] ? 0 : rows->columns[i].values[row];
	}
	keep_row(row_json(rejects->source_columns, values, nulls, absent), rejects->source_name, reason, message);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(rejects->row_context);
}

void
rejects_add_result_row(TupleDesc columns, const Datum *values, const bool *nulls, RejectReason reason, const char *message)
{
	if (rejects == NULL)
		return;

	MemoryContext outer = MemoryContextSwitchTo(rejects->row_context);

	keep_row(row_json(columns, values, nulls, NULL), NULL, reason, message);
	MemoryContextSwitchTo(outer);
	MemoryContextReset(rejects->row_context);
}

int64
rejects_pending(void)
{
	return rejects != NULL ? tuplestore_tuple_count(rejects->rows) : 0;
}

static void
push_rows(const Rejects *kept, RowConsumer *consumer)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(kept->columns, &TTSOpsMinimalTuple);
	RowBuffer *buffer = row_buffer_create(kept->columns, consumer);

	while (tuplestore_gettupleslot(kept->rows, true, false, slot))
	{
		slot_getallattrs(slot);
		row_buffer_add(buffer, slot->tts_values, slot->tts_isnull);
	}
	row_buffer_flush(buffer);
	ExecDropSingleTupleTableSlot(slot);
}

void
rejects_end(RowConsumer *consumer)
{
	Rejects *kept = rejects;

	if (kept == NULL)
		return;
	rejects = NULL;

	MemoryContext outer = MemoryContextSwitchTo(kept->context);

	if (tuplestore_tuple_count(kept->rows) > 0)
		push_rows(kept, consumer);
	tuplestore_end(kept->rows);
	MemoryContextSwitchTo(outer);
}

void
rejects_send_to_leader(void)
{
	if (rejects == NULL)
		return;

	TupleTableSlot *slot = MakeSingleTupleTableSlot(rejects->columns, &TTSOpsMinimalTuple);

	while (tuplestore_gettupleslot(rejects->rows, true, false, slot))
	{
		bool is_copy;
		MinimalTuple tuple = ExecFetchSlotMinimalTuple(slot, &is_copy);

		crew_send(CREW_LEADER, CREW_REJECTS, tuple, tuple->t_len, NULL, 0);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_clear(rejects->rows);
	rejects_end(NULL);
}

static void
keep_sent_row(void *arg, int sender, const char *data, Size size)
{
	MemoryContext outer = MemoryContextSwitchTo(rejects->row_context);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rejects->columns, &TTSOpsMinimalTuple);

	tuplestore_puttupleslot(rejects->rows, ExecStoreMinimalTuple((MinimalTuple) data, slot, false));
	MemoryContextSwitchTo(outer);
	MemoryContextReset(rejects->row_context);
}

void
rejects_accept_from_crew(void)
{
	crew_set_handler(CREW_REJECTS, keep_sent_row, NULL);
}

void
rejects_add_late_row(TupleDesc columns, const Rows *rows, int row)
{
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));

	for (int column = 0; column < columns->natts; column++)
	{
		const Vector *vector = &rows->columns[column];

		nulls[column] = vector->values == NULL || vector_is_null(vector, row);
		values[column] = nulls[column] ? 0 : vector->values[row];
	}
	rejects_add_result_row(columns, values, nulls, REJECT_LATE, NULL);
	pfree(values);
	pfree(nulls);
}
