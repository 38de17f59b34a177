/*
 * Netting in a hash table.  One that outgrows its limit is emptied into parts by
 * hash, so that equal rows meet again when each part is netted by itself.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "vector/key_table.h"
#include "vector/netting.h"
#include "vector/spool.h"
#include "vector/weights.h"

/* Taken from the low end of a hash; the table uses the high one. */
#define PART_BITS 5
#define PARTS (1 << PART_BITS)
#define MAX_DEPTH 4

#define LEAST_LIMIT ((int64) 512 * 1024)

typedef struct Parts
{
	int depth;
	bool in_use;
	Spool *spools[PARTS];
} Parts;

struct Netting
{
	RowConsumer input;
	RecordType *type;
	int *positions; /* of the kept columns among a row's */
	Rows *kept;
	Vector *picked;
	Rows output;
	int64 limit;
	MemoryContext memory;
	MemoryContext spool_memory;
	KeyTable *table; /* the payload is a weight */
	bool has_removals;
	Parts parts;
	Spool *additions; /* of the parts that have been netted */
};

static void
input_push(RowConsumer *self, const Rows *rows)
{
	netting_add((Netting *) self, rows);
}

Netting *
netting_create_for(TupleDesc desc, const Bitmapset *columns)
{
	Netting *netting = palloc0(sizeof(Netting));
	TupleDesc kept = CreateTemplateTupleDesc(bms_num_members(columns));
	int column = -1;

	netting->input.push = input_push;
	netting->positions = palloc(kept->natts * sizeof(int));
	netting->picked = palloc(kept->natts * sizeof(Vector));
	netting->kept = rows_create(kept->natts);
	netting->output = (Rows){.ncolumns = desc->natts, .columns = palloc0(desc->natts * sizeof(Vector))};
	for (int i = 0; (column = bms_next_member(columns, column)) >= 0; i++)
	{
		TupleDescCopyEntry(kept, (AttrNumber) (i + 1), desc, (AttrNumber) (column + 1));
		netting->positions[i] = column;
		netting->output.columns[column] = netting->kept->columns[i];
	}
	netting->type = record_type_create_exact(kept);
	netting->limit = (int64) maintenance_work_mem * 1024;
	netting->memory = AllocSetContextCreate(CurrentMemoryContext, "streaming netting", ALLOCSET_SMALL_SIZES);
	netting->spool_memory = AllocSetContextCreate(netting->memory, "streaming netting files", ALLOCSET_SMALL_SIZES);
	netting->table = key_table_create(netting->type, sizeof(int64));
	MemoryContextSetParent(key_table_context(netting->table), netting->memory);
	return netting;
}

Netting *
netting_create(TupleDesc desc)
{
	return netting_create_for(desc, bms_add_range(NULL, 0, desc->natts - 1));
}

void
netting_set_limit(Netting *netting, int64 bytes)
{
	netting->limit = Max(bytes, LEAST_LIMIT);
}

MemoryContext
netting_context(const Netting *netting)
{
	return netting->memory;
}

RowConsumer *
netting_input(Netting *netting)
{
	return &netting->input;
}

static void
write_row(Netting *netting, Spool **spool, const Records *rows, int row, const char *weight)
{
	if (*spool == NULL)
		*spool = spool_create(netting->spool_memory);
	spool_write(*spool, rows->hashes[row], rows->items[row], (Bytes){weight, sizeof(int64)});
}

static void
spill(Netting *netting, Parts *parts)
{
	char *weights[VECTOR_ROWS];

	for (int64 first = 0; first < key_table_count(netting->table); first += VECTOR_ROWS)
	{
		const Records *rows = key_table_read(netting->table, first, weights);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < rows->count; i++)
		{
			if (*(int64 *) weights[i] != 0)
				write_row(netting, &parts->spools[(rows->hashes[i] >> (parts->depth * PART_BITS)) % PARTS], rows, i, weights[i]);
		}
	}
	key_table_reset(netting->table);
	parts->in_use = true;
}

static void
gather(Netting *netting, Parts *parts, const Records *rows, const int64 *weights)
{
	char *totals[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (parts->depth < MAX_DEPTH && key_table_count(netting->table) > 0 &&
		(int64) key_table_memory(netting->table) + key_table_growth(netting->table, rows->count) > netting->limit)
		spill(netting, parts);
	key_table_add(netting->table, rows, totals, added);
	for (int i = 0; i < rows->count; i++)
		*(int64 *) totals[i] = weight_sum(*(int64 *) totals[i], weights != NULL ? weights[i] : 1);
}

void
netting_add(Netting *netting, const Rows *rows)
{
	for (int i = 0; i < netting->kept->ncolumns; i++)
		netting->picked[i] = rows->columns[netting->positions[i]];
	netting->has_removals |= rows_have_removal(rows);
	gather(netting, &netting->parts, records_pack(netting->type, netting->picked, rows->count), rows->weights);
}

static void
emit(Netting *netting, const Bytes *items, const int64 *weights, int count, RowConsumer *output)
{
	CHECK_FOR_INTERRUPTS();
	records_unpack(netting->type, items, count, netting->kept->columns);
	netting->output.count = count;
	netting->output.weights = weights;
	rows_push(output, &netting->output);
}

/* Outputs the table's rows whose weights have this sign, or for 0, either. */
static void
emit_table(Netting *netting, int sign, RowConsumer *output)
{
	char *totals[VECTOR_ROWS];
	Bytes items[VECTOR_ROWS];
	int64 weights[VECTOR_ROWS];

	for (int64 first = 0; first < key_table_count(netting->table); first += VECTOR_ROWS)
	{
		const Records *rows = key_table_read(netting->table, first, totals);
		int count = 0;

		for (int i = 0; i < rows->count; i++)
		{
			items[count] = rows->items[i];
			weights[count] = *(int64 *) totals[i];
			count += (sign <= 0 && weights[count] < 0) || (sign >= 0 && weights[count] > 0);
		}
		emit(netting, items, weights, count, output);
	}
}

static void
set_additions_aside(Netting *netting)
{
	char *weights[VECTOR_ROWS];

	for (int64 first = 0; first < key_table_count(netting->table); first += VECTOR_ROWS)
	{
		const Records *rows = key_table_read(netting->table, first, weights);

		for (int i = 0; i < rows->count; i++)
		{
			if (*(int64 *) weights[i] > 0)
				write_row(netting, &netting->additions, rows, i, weights[i]);
		}
	}
	key_table_reset(netting->table);
}

/* NULL at the end, which frees the spool. */
static const Records *
read_rows(Spool **spool, int64 *weights)
{
	const SpoolItems *items = *spool != NULL ? spool_read(*spool) : NULL;

	if (items == NULL)
	{
		*spool = NULL;
		return NULL;
	}
	for (int i = 0; i < items->keys.count; i++)
		memcpy(&weights[i], items->values[i].data, sizeof(int64));
	return &items->keys;
}

static void
net_parts(Netting *netting, Parts *parts, RowConsumer *output)
{
	int64 weights[VECTOR_ROWS];
	const Records *rows;

	spill(netting, parts);
	for (int part = 0; part < PARTS; part++)
	{
		Parts finer = {.depth = parts->depth + 1};

		while ((rows = read_rows(&parts->spools[part], weights)) != NULL)
			gather(netting, &finer, rows, weights);
		if (finer.in_use)
			net_parts(netting, &finer, output);
		emit_table(netting, -1, output);
		set_additions_aside(netting);
	}
}

void
netting_drain_removals(Netting *netting, RowConsumer *output)
{
	if (netting->has_removals && netting->parts.in_use)
		net_parts(netting, &netting->parts, output);
	else if (netting->has_removals)
		emit_table(netting, -1, output);
}

static void
emit_spool(Netting *netting, Spool **spool, RowConsumer *output)
{
	int64 weights[VECTOR_ROWS];
	const Records *rows;

	while ((rows = read_rows(spool, weights)) != NULL)
		emit(netting, rows->items, weights, rows->count, output);
}

void
netting_drain_additions(Netting *netting, RowConsumer *output)
{
	/* With no removal, the parts have had nothing to cancel, and are still there. */
	for (int part = 0; netting->parts.in_use && part < PARTS; part++)
		emit_spool(netting, &netting->parts.spools[part], output);
	emit_spool(netting, &netting->additions, output);
	emit_table(netting, 1, output);
	netting_reset(netting);
}

void
netting_drain_mixed(Netting *netting, RowConsumer *output)
{
	if (netting->parts.in_use)
		netting_drain(netting, output);
	else
		emit_table(netting, 0, output);
	netting_reset(netting);
}

void
netting_reset(Netting *netting)
{
	key_table_reset(netting->table);
	MemoryContextReset(netting->spool_memory);
	netting->parts = (Parts){0};
	netting->additions = NULL;
	netting->has_removals = false;
}
