/*
 * Without a visitor, each row scans its key by itself.  With one, each key is scanned
 * once, and every stored row is paired with all searching rows of that key, so that
 * a removal and an addition which both match it cancel.
 */
#include "postgres.h"

#include "operator/carry.h"
#include "operator/key_groups.h"
#include "operator/partner_search.h"
#include "vector/weights.h"

struct PartnerSearch
{
	VectorExpr *condition;
	RowConsumer *output;
	PartnerVisitor visitor;
	void *arg;
	Bag *others;
	KeyGroups *groups;
	int nown;
	int nother;
	int nkeys;

	const Rows *rows;
	int64 *matches;

	/* Pairs whose condition is still to be tested. */
	Rows pairs;
	Vector *own_columns;
	Vector *other_columns;
	Carry own;
	Carry other;
	Carry passed;
	uint16 searchers[VECTOR_ROWS];
	uint16 entries[VECTOR_ROWS];
	uint16 passing[VECTOR_ROWS];
	int64 weights[VECTOR_ROWS];

	/* For the visitor. */
	Rows partners;
	Carry keys;
	int64 sums[VECTOR_ROWS];
	int64 copies[VECTOR_ROWS];
};

/* "others" has a row for each pair; its weights are the counts. */
static int
test_pairs(PartnerSearch *search, const uint16 *searchers, const Rows *others)
{
	int count = others->count;

	CHECK_FOR_INTERRUPTS();
	search->pairs.count = count;
	memcpy(search->other_columns, others->columns, search->nother * sizeof(Vector));
	memcpy(search->own_columns, carry_rows(&search->own, search->rows, searchers, count)->columns, search->nown * sizeof(Vector));
	if (search->condition != NULL)
		count = vector_expr_select(search->condition, &search->pairs, search->passing);
	for (int i = 0; i < count; i++)
	{
		int pair = search->passing[i];

		search->matches[searchers[pair]] = weight_sum(search->matches[searchers[pair]], others->weights[pair]);
	}
	if (search->output == NULL)
		return count;

	Rows *passed = carry_selected(&search->passed, &search->pairs, search->passing, count);
	bool weighted = false;

	for (int i = 0; i < count; i++)
	{
		int pair = search->passing[i];

		search->weights[i] = weight_product(row_weight(search->rows, searchers[pair]), others->weights[pair]);
		weighted |= search->weights[i] != 1;
	}
	passed->weights = weighted ? search->weights : NULL;
	rows_push(search->output, passed);
	return count;
}

static void
pair_with_searcher(void *search, const BagEntries *found)
{
	(void) test_pairs(search, found->origins, &found->rows);
}

static void
sum_pairs(PartnerSearch *search, const BagEntries *found, int npairs)
{
	int count = test_pairs(search, search->searchers, carry_rows(&search->other, &found->rows, search->entries, npairs));

	for (int i = 0; i < count; i++)
	{
		int pair = search->passing[i];
		int64 *sum = &search->sums[search->entries[pair]];

		*sum = weight_sum(*sum, row_weight(search->rows, search->searchers[pair]));
	}
}

static void
show_partners(PartnerSearch *search, const BagEntries *found)
{
	int count = 0;

	for (int entry = 0; entry < found->rows.count; entry++)
	{
		search->entries[count] = entry;
		search->searchers[count] = search->groups->first[found->origins[entry]];
		search->copies[count] = found->rows.weights[entry];
		search->sums[count] = search->sums[entry];
		count += search->sums[count] != 0;
	}
	if (count == 0)
		return;
	memcpy(search->partners.columns, carry_selected(&search->other, &found->rows, search->entries, count)->columns, search->nother * sizeof(Vector));
	memcpy(search->partners.columns + search->nother, carry_rows(&search->keys, search->rows, search->searchers, count)->columns + search->nown,
		   search->nkeys * sizeof(Vector));
	search->partners.count = count;
	search->visitor(search->arg, &search->partners, search->copies);
}

static void
pair_with_group(void *arg, const BagEntries *found)
{
	PartnerSearch *search = arg;
	const KeyGroups *groups = search->groups;
	int npairs = 0;

	memset(search->sums, 0, found->rows.count * sizeof(int64));
	for (int entry = 0; entry < found->rows.count; entry++)
	{
		for (int row = groups->first[found->origins[entry]]; row != END_OF_GROUP; row = groups->next[row])
		{
			search->entries[npairs] = entry;
			search->searchers[npairs++] = row;
			if (npairs < VECTOR_ROWS)
				continue;
			sum_pairs(search, found, npairs);
			npairs = 0;
		}
	}
	if (npairs > 0)
		sum_pairs(search, found, npairs);
	show_partners(search, found);
}

void
partner_search_run(PartnerSearch *search, const Rows *rows, const Records *keys, int64 *matches)
{
	search->rows = rows;
	search->matches = matches;
	if (search->visitor == NULL)
	{
		bag_scan(search->others, keys, pair_with_searcher, search);
		return;
	}
	key_groups_fill(search->groups, keys);
	bag_scan(search->others, &search->groups->keys, pair_with_group, search);
}

PartnerSearch *
partner_search_create(const JoinSpec *spec, int side, Bag *others, RowConsumer *pairs, PartnerVisitor visitor, void *arg)
{
	PartnerSearch *search = palloc0(sizeof(PartnerSearch));
	int nown = spec->sides[side].values->natts;
	int nother = spec->sides[1 - side].values->natts;
	int nkeys = spec->key->natts;

	search->condition = spec->condition;
	search->output = pairs;
	search->visitor = visitor;
	search->arg = arg;
	search->others = others;
	search->nown = nown;
	search->nother = nother;
	search->nkeys = nkeys;
	search->pairs = (Rows){.ncolumns = nown + nother, .columns = palloc0((nown + nother) * sizeof(Vector))};
	search->own_columns = search->pairs.columns + (side == LEFT_SIDE ? 0 : nother);
	search->other_columns = search->pairs.columns + (side == LEFT_SIDE ? nown : 0);
	carry_init_all(&search->own, nown);
	carry_init(&search->passed, join_columns_read(spec), nown + nother);
	for (int i = 0; i < VECTOR_ROWS; i++)
		search->passing[i] = i;
	if (visitor == NULL)
		return search;
	search->groups = key_groups_create(record_type_create(spec->key, true));
	search->partners = (Rows){0, nother + nkeys, palloc0((nother + nkeys) * sizeof(Vector)), search->sums};
	carry_init_all(&search->other, nother);
	carry_init(&search->keys, bms_add_range(NULL, nown, nown + nkeys - 1), nown + nkeys);
	return search;
}
