/*
 * A ranking's pages, and the entries of a top N, as columns, for people to read.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"
#include "utils/memutils.h"

#include "operator/rank_page.h"
#include "operator/top.h"
#include "operator/top_entry.h"

enum
{
	COLUMN_KEPT,
	COLUMN_ROWS,
	COLUMN_SHOWN, /* from here on, only of pages */
	COLUMN_PAGES,
	PAGE_COLUMNS
};

typedef struct RankReader
{
	StateReader base;
	void (*read_value)(struct RankReader *reader, Bytes stored, Vector *cells, int row);
	bool has_counter;
	RecordType *key_type;
	RecordType *row_type;
	TupleDesc columns;
	Rows *unpacked;
	MemoryContext memory;
} RankReader;

static Datum
row_datum(RankReader *reader, Bytes row)
{
	int width = reader->columns->natts;
	Datum *values = palloc(width * sizeof(Datum));
	bool *nulls = palloc(width * sizeof(bool));

	records_unpack(reader->row_type, &row, 1, reader->unpacked->columns);
	for (int i = 0; i < width; i++)
	{
		values[i] = reader->unpacked->columns[i].values[0];
		nulls[i] = reader->unpacked->columns[i].nulls[0];
	}
	return HeapTupleGetDatum(heap_form_tuple(reader->columns, values, nulls));
}

static void
set_cell(Vector *column, int row, Datum value)
{
	column->values[row] = value;
	column->nulls[row] = false;
}

static void
read_page(RankReader *reader, Bytes stored, Vector *cells, int row)
{
	const RankPage *page = rank_page_read(stored, reader->row_type);
	ArrayBuildState *items = initArrayResult(page->is_leaf ? RECORDOID : INT8OID, CurrentMemoryContext, false);
	RankItem sums;

	for (int i = 0; i < page->nitems; i++)
		accumArrayResult(items, page->is_leaf ? row_datum(reader, page->items[i].row) : Int64GetDatum(page->items[i].child_number),
						 false, items->element_type, CurrentMemoryContext);
	rank_page_sum(page, &sums);
	set_cell(&cells[COLUMN_KEPT], row, Int64GetDatum(sums.count));
	set_cell(&cells[COLUMN_SHOWN], row, Int64GetDatum(sums.shown));
	set_cell(&cells[page->is_leaf ? COLUMN_ROWS : COLUMN_PAGES], row, makeMdArrayResult(items, 1, &items->nelems, (int[]){1}, CurrentMemoryContext, false));
}

/* The rows that tie with those of an entry count here, and are shown in their chunks. */
static void
read_top_entry(RankReader *reader, Bytes stored, Vector *cells, int row)
{
	ArrayBuildState *rows = initArrayResult(RECORDOID, CurrentMemoryContext, false);
	int64 kept = 0;
	StringInfoData in;
	TopItem item;

	for ((void) top_entry_open(stored, &in); top_entry_next(&in, &item); kept += item.ties + 1)
		accumArrayResult(rows, row_datum(reader, top_row_of(reader->row_type, item.stored, CurrentMemoryContext)), false, RECORDOID, CurrentMemoryContext);
	set_cell(&cells[COLUMN_KEPT], row, Int64GetDatum(kept));
	set_cell(&cells[COLUMN_ROWS], row, makeMdArrayResult(rows, 1, &rows->nelems, (int[]){1}, CurrentMemoryContext, false));
}

static void
read_pages(StateReader *self, const StateEntries *entries, int column)
{
	RankReader *reader = (RankReader *) self;
	Vector *cells = self->rows->columns + self->key->natts;
	int count = entries->keys.count;

	self->rows->count = count;
	records_unpack(reader->key_type, entries->keys.items, count, self->rows->columns);
	if (column != ALL_COLUMNS && column < self->key->natts)
		return;

	MemoryContext caller = MemoryContextSwitchTo(reader->memory);

	for (int i = 0; i < self->value->natts; i++)
		memset(cells[i].nulls, true, count);
	for (int row = 0; row < count; row++)
	{
		if (!reader->has_counter || DatumGetInt64(self->rows->columns[self->key->natts - 1].values[row]) != PAGE_COUNTER)
			reader->read_value(reader, entries->values[row], cells, row);
	}
	MemoryContextSwitchTo(caller);
}

static void
release_pages(StateReader *self)
{
	MemoryContextReset(((RankReader *) self)->memory);
}

static RankReader *
reader_create(const OperatorState *state, int store, TupleDesc columns, int width)
{
	RankReader *reader = palloc0(sizeof(RankReader));
	TupleDesc key = state->schemas[store].key;
	TupleDesc value = CreateTemplateTupleDesc(PAGE_COLUMNS);

	TupleDescInitEntry(value, COLUMN_KEPT + 1, "rows_kept", INT8OID, -1, 0);
	TupleDescInitEntry(value, COLUMN_SHOWN + 1, "rows_in_result", INT8OID, -1, 0);
	TupleDescInitEntry(value, COLUMN_ROWS + 1, "rows", RECORDARRAYOID, -1, 0);
	TupleDescInitEntry(value, COLUMN_PAGES + 1, "pages", INT8ARRAYOID, -1, 0);
	reader->base = (StateReader){
		.store_name = state->store_names[store],
		.schema = state->schemas[store],
		.key = store == RANK_ROOTS ? leading_columns(columns, key->natts) : with_bigint_column(leading_columns(columns, key->natts - 1), NameStr(TupleDescAttr(key, key->natts - 1)->attname)),
		.value = leading_columns(value, width),
		.rows = rows_create(key->natts + width),
		.read = read_pages,
		.release = release_pages,
	};
	reader->key_type = record_type_create(key, true);
	reader->row_type = record_type_create(columns, false);
	reader->columns = BlessTupleDesc(leading_columns(columns, columns->natts));
	reader->unpacked = rows_create(columns->natts);
	reader->memory = AllocSetContextCreate(CurrentMemoryContext, "streaming rank reader", ALLOCSET_DEFAULT_SIZES);
	return reader;
}

StateReader *
rank_reader_create(const OperatorState *state, int store, TupleDesc columns)
{
	RankReader *reader = reader_create(state, store, columns, PAGE_COLUMNS);

	reader->read_value = read_page;
	reader->has_counter = store == RANK_PAGES;
	return &reader->base;
}

StateReader *
top_reader_create(const OperatorState *state, int store, TupleDesc columns)
{
	RankReader *reader = reader_create(state, store, columns, COLUMN_SHOWN);

	reader->read_value = read_top_entry;
	return &reader->base;
}
