/*
 * Computing aggregates anew.
 */
#include "postgres.h"

#include "operator/carry.h"
#include "operator/kept_fold.h"

/* Doubling takes three merges for each bit of the count. */
#define MOST_REPEATS 32

struct Fold
{
	AggregateSet *set;
	Bag *bag;
	Copies copies;
	Size live_size;
	char *states;
	char *live[VECTOR_ROWS];
	char *spare[2]; /* two states */
	Carry chosen;
	int64 *counts;
};

Fold *
fold_create(AggregateSet *set, Bag *bag, int ncolumns, Copies copies)
{
	Fold *fold = palloc0(sizeof(Fold));

	fold->set = set;
	fold->bag = bag;
	fold->copies = copies;
	fold->live_size = MAXALIGN(aggregate_set_live_size(set));
	fold->states = palloc(VECTOR_ROWS * fold->live_size);
	for (int i = 0; i < VECTOR_ROWS; i++)
		fold->live[i] = fold->states + i * fold->live_size;
	for (size_t i = 0; i < lengthof(fold->spare); i++)
		fold->spare[i] = palloc(fold->live_size);
	carry_init_all(&fold->chosen, ncolumns);
	return fold;
}

AggregateSet *
fold_set(const Fold *fold)
{
	return fold->set;
}

char **
fold_begin(Fold *fold, int count)
{
	aggregate_set_reset(fold->set);
	memset(fold->states, 0, count * fold->live_size);
	return fold->live;
}

static void
accumulate_chosen(Fold *fold, char **live, const Rows *rows, const uint16 *chosen, int count)
{
	Rows *copy = carry_rows(&fold->chosen, rows, chosen, count);

	copy->weights = NULL;
	aggregate_set_accumulate(fold->set, live, copy);
}

static void
add_by_doubling(Fold *fold, char *into, const Rows *rows, uint16 row)
{
	char *power = memset(fold->spare[0], 0, fold->live_size);
	char *next = fold->spare[1];

	accumulate_chosen(fold, &power, rows, &row, 1);
	for (int64 left = rows->weights[row];; left /= 2)
	{
		char *half = power;

		if (left % 2 == 1)
			aggregate_set_merge(fold->set, &into, &power, 1);
		if (left == 1)
			return;
		power = memset(next, 0, fold->live_size);
		aggregate_set_merge(fold->set, (char *[]){power, power}, (char *[]){half, half}, 2);
		next = half;
	}
}

static void
add_entries(void *arg, const BagEntries *entries)
{
	Fold *fold = arg;
	const Rows *rows = &entries->rows;
	char *live[VECTOR_ROWS];
	uint16 chosen[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		char *into = fold->live[entries->origins[row]];
		int64 copies = fold->copies == COPIES_IGNORED ? 1 : rows->weights[row];

		if (fold->counts != NULL)
			fold->counts[entries->origins[row]]++;
		if (fold->copies == COPIES_DOUBLED && copies > MOST_REPEATS)
		{
			add_by_doubling(fold, into, rows, row);
			continue;
		}
		for (; copies > 0; copies--)
		{
			live[count] = into;
			chosen[count++] = row;
			if (count == VECTOR_ROWS)
			{
				accumulate_chosen(fold, live, rows, chosen, count);
				count = 0;
			}
		}
	}
	if (count > 0)
		accumulate_chosen(fold, live, rows, chosen, count);
}

void
fold_ranges(Fold *fold, const Records *keys, const int64 *low, const int64 *high, int64 limit, int64 *counts)
{
	fold->counts = counts;
	if (counts != NULL)
		memset(counts, 0, keys->count * sizeof(int64));
	bag_scan_range(fold->bag, keys, low, high, limit, add_entries, fold);
}

void
fold_stored(Fold *fold, int index, Bytes stored)
{
	char *state = memset(fold->spare[0], 0, fold->live_size);

	aggregate_set_load(fold->set, &state, &stored, 1);
	aggregate_set_merge(fold->set, &fold->live[index], &state, 1);
}
