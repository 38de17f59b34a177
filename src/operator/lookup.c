/*
 * An equality join to a static table, through a hash table made for one batch.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "operator/carry.h"
#include "operator/lookup.h"
#include "operator/prepared_select.h"
#include "vector/key_grid.h"

/* In the planner's units: a table of a few thousand rows, and a few more for each row of the batch. */
#define AFFORDABLE_COST 40.0
#define AFFORDABLE_COST_PER_ROW 0.1

#define LEAST_MEMORY_LIMIT ((Size) 64 * 1024 * 1024)

typedef struct StaticRow
{
	struct StaticRow *next; /* with the same key */
	NullableDatum columns[FLEXIBLE_ARRAY_MEMBER];
} StaticRow;

/* A key's payload.  Its first row follows, since most keys have no other. */
typedef struct Matches
{
	StaticRow *last; /* NULL if there is none */
} Matches;

struct Lookup
{
	RowConsumer input;
	RowConsumer loader;
	LookupSpec spec;
	StepLayout layout;
	int nadded;
	PreparedSelect *select;
	RowBuffer *buffer;
	RecordType *key_type;
	KeyTable *table;
	KeyGrid *grid;
	MemoryContext rows_memory;
	bool too_large;
	bool has_repeats;  /* a key has several rows */
	bool has_nulls;	   /* in the added columns */
	Matches *no_match; /* its row is all NULLs */
	Vector *probes;
	Rows *added;
	Carry carry;
};

static Size
static_row_size(const Lookup *lookup)
{
	return offsetof(StaticRow, columns) + lookup->nadded * sizeof(NullableDatum);
}

static inline StaticRow *
first_row(void *matches)
{
	return (StaticRow *) ((Matches *) matches + 1);
}

static void
add_row(Lookup *lookup, Matches *matches, const Rows *rows, int row)
{
	StaticRow *copy = first_row(matches);

	if (matches->last != NULL)
	{
		copy = matches->last->next = palloc0(static_row_size(lookup));
		lookup->has_repeats = true;
	}
	matches->last = copy;
	for (int i = 0; i < lookup->nadded; i++)
	{
		int column = lookup->spec.key->natts + i;
		Form_pg_attribute attribute = TupleDescAttr(lookup->spec.columns, column);

		if (vector_is_null(&rows->columns[column], row))
			copy->columns[i].isnull = lookup->has_nulls = true;
		else
			copy->columns[i].value = datumCopy(rows->columns[column].values[row], attribute->attbyval, attribute->attlen);
	}
}

static void
load_rows(RowConsumer *self, const Rows *rows)
{
	Lookup *lookup = (Lookup *) ((char *) self - offsetof(Lookup, loader));
	char *payloads[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	key_table_add(lookup->table, records_pack(lookup->key_type, rows->columns, rows->count), payloads, added);

	MemoryContext previous = MemoryContextSwitchTo(lookup->rows_memory);

	for (int row = 0; row < rows->count; row++)
	{
		if (!vectors_have_null(rows->columns, lookup->spec.key->natts, row))
			add_row(lookup, (Matches *) payloads[row], rows, row);
	}
	MemoryContextSwitchTo(previous);

	if (key_table_memory(lookup->table) + MemoryContextMemAllocated(lookup->rows_memory, false) >
		Max(get_hash_memory_limit(), LEAST_MEMORY_LIMIT))
		lookup->too_large = true;
}

bool
lookup_load(Lookup *lookup, int64 batch_rows)
{
	if (lookup->too_large ||
		prepared_select_cost(lookup->select) > AFFORDABLE_COST + AFFORDABLE_COST_PER_ROW * (double) batch_rows)
		return false;

	Meter *caller = meter_begin_burst(lookup->spec.meter);

	prepared_select_run(lookup->select, NULL, lookup->buffer, &lookup->too_large);
	meter_end_burst(caller);
	return !lookup->too_large;
}

void
lookup_unload(Lookup *lookup)
{
	Meter *caller = meter_begin_burst(lookup->spec.meter);

	key_table_reset(lookup->table);
	MemoryContextReset(lookup->rows_memory);
	lookup->has_repeats = lookup->has_nulls = false;
	meter_end_burst(caller);
}

static void
emit(Lookup *lookup, Rows *rows, const StaticRow *const *partners, int count)
{
	for (int i = 0; i < lookup->nadded; i++)
	{
		Vector column = lookup->added->columns[i];
		bool any_null = false;

		for (int row = 0; row < count; row++)
			column.values[row] = partners[row]->columns[i].value;
		for (int row = 0; (lookup->has_nulls || lookup->spec.outer) && row < count; row++)
		{
			column.nulls[row] = partners[row]->columns[i].isnull;
			any_null |= column.nulls[row];
		}
		rows->columns[lookup->layout.input_width + i] = (Vector){column.values, any_null ? column.nulls : NULL};
	}
	rows_push(lookup->layout.output, rows);
}

/* Gives each row its first partner, or the row of NULLs. */
static pg_noinline void
find_partners(Lookup *lookup, const Rows *rows, const StaticRow **partners)
{
	char *found[VECTOR_ROWS];
	const Records *keys;

	for (int i = 0; i < lookup->spec.key->natts; i++)
		lookup->probes[i] = vector_expr_eval(list_nth(lookup->spec.probes, i), rows);
	keys = key_grid_find(lookup->grid, lookup->probes, rows->count, (char **) partners);
	if (keys == NULL)
		return;
	key_table_find(lookup->table, keys, found);
	for (int i = 0; i < keys->count; i++)
	{
		Matches *matches = found[i] != NULL ? (Matches *) found[i] : lookup->no_match;

		found[i] = (char *) first_row(matches->last != NULL ? matches : lookup->no_match);
	}
	key_grid_learn(lookup->grid, found, (char **) partners);
}

/* Each row gives one at most. */
static void
join_to_one(Lookup *lookup, const Rows *rows, const StaticRow **partners)
{
	const StaticRow *no_match = first_row(lookup->no_match);
	uint16 origins[VECTOR_ROWS];
	int count = 0;

	while (count < rows->count && partners[count] != no_match)
		count++;
	if (lookup->spec.outer || count == rows->count)
	{
		emit(lookup, carry_all(&lookup->carry, rows), partners, rows->count);
		return;
	}
	count = 0;
	for (int row = 0; row < rows->count; row++)
	{
		const StaticRow *partner = partners[row];

		partners[count] = partner;
		origins[count] = row;
		count += partner != no_match;
	}
	emit(lookup, carry_rows(&lookup->carry, rows, origins, count), partners, count);
}

static pg_noinline void
join_to_many(Lookup *lookup, const Rows *rows, const StaticRow *const *firsts)
{
	const StaticRow *dropped = lookup->spec.outer ? NULL : first_row(lookup->no_match);
	const StaticRow *partners[VECTOR_ROWS];
	uint16 origins[VECTOR_ROWS];
	bool repeats = false;
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		for (const StaticRow *partner = firsts[row]; partner != NULL && partner != dropped; partner = partner->next)
		{
			if (count == VECTOR_ROWS)
			{
				CHECK_FOR_INTERRUPTS();
				emit(lookup, carry_rows(&lookup->carry, rows, origins, count), partners, count);
				count = 0;
			}
			repeats |= partner->next != NULL;
			partners[count] = partner;
			origins[count++] = row;
		}
	}
	emit(lookup, repeats ? carry_rows(&lookup->carry, rows, origins, count) : carry_selected(&lookup->carry, rows, origins, count), partners, count);
}

static void
lookup_push(RowConsumer *self, const Rows *rows)
{
	Lookup *lookup = (Lookup *) self;
	const StaticRow *partners[VECTOR_ROWS];

	find_partners(lookup, rows, partners);
	if (lookup->has_repeats)
		join_to_many(lookup, rows, partners);
	else
		join_to_one(lookup, rows, partners);
}

Lookup *
lookup_create(const LookupSpec *spec, const StepLayout *layout)
{
	Lookup *lookup = palloc0(sizeof(Lookup));

	lookup->input.push = lookup_push;
	lookup->loader.push = load_rows;
	lookup->spec = *spec;
	lookup->layout = *layout;
	lookup->nadded = spec->columns->natts - spec->key->natts;
	lookup->select = prepared_select_create(spec->table);
	lookup->buffer = row_buffer_create(spec->columns, &lookup->loader);
	lookup->key_type = record_type_create(spec->key, true);
	lookup->table = key_table_create(lookup->key_type, sizeof(Matches) + static_row_size(lookup));
	lookup->grid = key_grid_create(lookup->table, lookup->key_type, spec->key);
	lookup->rows_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming lookup", ALLOCSET_DEFAULT_SIZES);
	lookup->no_match = palloc0(sizeof(Matches) + static_row_size(lookup));
	for (int i = 0; i < lookup->nadded; i++)
		first_row(lookup->no_match)->columns[i].isnull = true;
	lookup->probes = palloc(spec->key->natts * sizeof(Vector));
	lookup->added = rows_create(lookup->nadded);
	carry_init(&lookup->carry, layout->carried, layout->input_width + lookup->nadded);
	return lookup;
}

RowConsumer *
lookup_input(Lookup *lookup)
{
	return &lookup->input;
}
