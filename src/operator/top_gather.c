/*
 * Gathers each key's first rows in a sorted array.  A row is copied only if it
 * still has a place at the end of its vector.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/carry.h"
#include "operator/rank_order.h"
#include "operator/top_gather.h"

struct TopGather
{
	const RankSpec *spec;
	SortSupport supports;
	RecordType *key_type;
	RecordType *row_type;
	KeyTable *keys;
	MemoryContext memory;
	bool sorts_by_reference;
	Carry survivors;
	Rows *unpacked;
	Contender *waiting[VECTOR_ROWS]; /* for each row of the vector, or NULL */
};

static inline int
compare(const TopGather *gather, const Vector *columns, int row, const Contender *contender)
{
	int result = 0;

	for (int i = 0; i < gather->spec->nsorts && result == 0; i++)
	{
		const Vector *column = &columns[gather->spec->sorts[i].column];

		result = ApplySortComparator(column->values[row], vector_is_null(column, row), contender->sort_values[i].value,
									 contender->sort_values[i].isnull, &gather->supports[i]);
	}
	return result;
}

int
top_gather_compare(const TopGather *gather, const Vector *columns, int row, const Contender *contender)
{
	return compare(gather, columns, row, contender);
}

static inline void
set_sort_values(const TopGather *gather, Contender *contender, const Vector *columns, int row)
{
	for (int i = 0; i < gather->spec->nsorts; i++)
	{
		const Vector *column = &columns[gather->spec->sorts[i].column];

		contender->sort_values[i] = (NullableDatum){column->values[row], vector_is_null(column, row)};
	}
}

static inline void
take_row(TopGather *gather, Contender *contender, const Vector *columns, int row)
{
	set_sort_values(gather, contender, columns, row);
	contender->vector_row = row;
	gather->waiting[row] = contender;
}

static inline void
release_row(TopGather *gather, const Contender *contender)
{
	if (contender->vector_row >= 0)
		gather->waiting[contender->vector_row] = NULL;
	else
		pfree(unconstify(char *, contender->row.data));
}

static Contender *
contender_create(TopGather *gather, const Vector *columns, int row, Contender *tie)
{
	Contender *contender = MemoryContextAlloc(gather->memory, offsetof(Contender, sort_values) + gather->spec->nsorts * sizeof(NullableDatum));

	contender->tie = tie;
	contender->count = tie != NULL ? tie->count + 1 : 1;
	take_row(gather, contender, columns, row);
	return contender;
}

static void
drop_last_place(TopGather *gather, Contenders *list)
{
	Contender *next = list->places[list->low++];

	list->rows -= next->count;
	while (next != NULL)
	{
		Contender *contender = next;

		next = contender->tie;
		release_row(gather, contender);
		pfree(contender);
	}
}

/* Makes room for a place at the high end. */
static void
make_room(TopGather *gather, Contenders *list)
{
	int count = list->high - list->low;
	Contender **old = list->places;

	if (count * 2 > list->capacity)
	{
		list->capacity *= 4;
		list->places = MemoryContextAlloc(gather->memory, list->capacity * sizeof(Contender *));
	}
	memmove(list->places, old + list->low, count * sizeof(Contender *));
	if (old != list->places && old != &list->only)
		pfree(old);
	list->low = 0;
	list->high = count;
}

static void
insert_row(TopGather *gather, Contenders *list, const Vector *columns, int row)
{
	if (list->high == list->capacity)
		make_room(gather, list);

	int low = list->low;
	int high = list->high;

	list->rows++;
	for (int middle = high - 1; low < high; middle = (low + high) / 2)
	{
		int order = compare(gather, columns, row, list->places[middle]);

		if (order == 0 && gather->spec->with_ties)
		{
			list->places[middle] = contender_create(gather, columns, row, list->places[middle]);
			return;
		}
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	memmove(&list->places[low + 1], &list->places[low], (list->high++ - low) * sizeof(Contender *));
	list->places[low] = contender_create(gather, columns, row, NULL);
}

static inline int64
places_taken(const RankSpec *spec, const Contenders *list)
{
	return spec->is_dense ? list->high - list->low : list->rows;
}

static inline void
add_row(TopGather *gather, Contenders *list, const Vector *columns, int row)
{
	const RankSpec *spec = gather->spec;

	if (list->places == NULL)
		*list = (Contenders){.places = &list->only, .capacity = 1};
	else if (places_taken(spec, list) >= spec->end)
	{
		Contender *last = list->places[list->low];

		if (compare(gather, columns, row, last) >= (spec->with_ties ? 1 : 0))
			return;
		if (spec->end == 1 && !spec->with_ties)
		{
			release_row(gather, last);
			take_row(gather, last, columns, row);
			return;
		}
	}
	insert_row(gather, list, columns, row);
	if (places_taken(spec, list) - (spec->is_dense ? 1 : list->places[list->low]->count) >= spec->end)
		drop_last_place(gather, list);
}

static void
copy_survivors(TopGather *gather, const Rows *rows)
{
	uint16 selected[VECTOR_ROWS];
	Bytes copies[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		count += gather->waiting[row] != NULL;
	}
	if (count == 0)
		return;

	const Records *records = records_pack(gather->row_type, carry_selected(&gather->survivors, rows, selected, count)->columns, count);

	for (int i = 0; i < count; i++)
	{
		copies[i] = gather->waiting[selected[i]]->row = bytes_copy_into(gather->memory, records->items[i]);
		gather->waiting[selected[i]]->vector_row = -1;
	}
	if (!gather->sorts_by_reference)
		return;
	records_unpack(gather->row_type, copies, count, gather->unpacked->columns);
	for (int i = 0; i < count; i++)
		set_sort_values(gather, gather->waiting[selected[i]], gather->unpacked->columns, i);
}

void
top_gather_add(TopGather *gather, const Rows *rows)
{
	char *lists[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (gather->spec->end == 0)
		return;
	memset(gather->waiting, 0, rows->count * sizeof(Contender *));
	scratch_add_keys(gather->keys, records_pack(gather->key_type, rows->columns, rows->count), lists, added);
	for (int row = 0; row < rows->count; row++)
		add_row(gather, (Contenders *) lists[row], rows->columns, row);
	copy_survivors(gather, rows);
}

KeyTable *
top_gather_keys(const TopGather *gather)
{
	return gather->keys;
}

void
top_gather_reset(TopGather *gather)
{
	key_table_reset(gather->keys);
	MemoryContextReset(gather->memory);
}

TopGather *
top_gather_create(const RankSpec *spec, RecordType *key_type, Scratch *scratch)
{
	TopGather *gather = palloc0(sizeof(TopGather));
	const RankOrder *order = rank_order_create(spec);

	gather->spec = spec;
	gather->supports = order->supports;
	gather->key_type = key_type;
	gather->row_type = order->type;
	gather->unpacked = order->unpacked;
	gather->keys = scratch_key_table(scratch, key_type, sizeof(Contenders));
	gather->memory = scratch_context(scratch);
	for (int i = 0; i < spec->nsorts; i++)
		gather->sorts_by_reference |= !TupleDescAttr(spec->columns, spec->sorts[i].column)->attbyval;
	carry_init_all(&gather->survivors, spec->columns->natts);
	return gather;
}
