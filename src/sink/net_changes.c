/*
 * Nets rows that tie in the index's order.  They are nearly always one or two
 * distinct rows, however many copies of them there are.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "sink/net_changes.h"

/* Beyond so many distinct rows, a hash table finds them. */
#define MAX_SEARCHED_CHANGES 8

typedef struct Position
{
	const SinkRow *row;
	uint32 hash;
	int number;
	char status;
} Position;

#define SH_PREFIX positions
#define SH_ELEMENT_TYPE Position
#define SH_KEY_TYPE const SinkRow *
#define SH_KEY row
#define SH_DESC(table) ((TupleDesc) (table)->private_data)
#define SH_HASH_KEY(table, key) murmurhash32(sink_row_image_hash(key, SH_DESC(table), NULL, SH_DESC(table)->natts))
#define SH_EQUAL(table, a, b) sink_row_image_equal(a, b, SH_DESC(table), NULL, SH_DESC(table)->natts)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) (entry)->hash
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct Netter
{
	TupleDesc desc;
	SinkChanges changes;
	int capacity;
	positions_hash *positions; /* or NULL */
} Netter;

static SinkChange *
find_change(const Netter *netter, const SinkRow *row)
{
	if (netter->positions != NULL)
	{
		const Position *position = positions_lookup(netter->positions, row);

		return position != NULL ? &netter->changes.items[position->number] : NULL;
	}
	for (int i = 0; i < netter->changes.count; i++)
	{
		if (sink_row_image_equal(netter->changes.items[i].row, row, netter->desc, NULL, netter->desc->natts))
			return &netter->changes.items[i];
	}
	return NULL;
}

static void
add_change(Netter *netter, SinkRow *row)
{
	SinkChanges *changes = &netter->changes;
	bool found;

	if (changes->count == netter->capacity)
	{
		netter->capacity *= 2;
		changes->items = repalloc(changes->items, netter->capacity * sizeof(SinkChange));
	}
	changes->items[changes->count++] = (SinkChange){row, row->weight};
	if (changes->count <= MAX_SEARCHED_CHANGES)
		return;

	if (netter->positions == NULL)
		netter->positions = positions_create(CurrentMemoryContext, netter->capacity, netter->desc);
	for (int i = (int) netter->positions->members; i < changes->count; i++)
		positions_insert(netter->positions, changes->items[i].row, &found)->number = i;
}

SinkChanges
sink_changes_read(SinkSorter *sorter, const SinkOrder *order, SinkRow **next, SinkArena *arena)
{
	Netter netter = {order->desc, {palloc(2 * sizeof(SinkChange))}, 2};
	SinkChange *items;
	int count = 0;

	do
	{
		SinkChange *change = find_change(&netter, *next);

		if (change != NULL)
			change->weight += (*next)->weight;
		else
			add_change(&netter, sink_sorter_keep(sorter, *next, arena));
		*next = sink_sorter_next(sorter);
		items = netter.changes.items;
	} while (*next != NULL && sink_order_ties(order, items[0].row, *next));

	for (int i = 0; i < netter.changes.count; i++)
	{
		if (items[i].weight != 0)
			items[count++] = items[i];
	}
	return (SinkChanges){items, count};
}
