/*
 * PostgreSQL computes the partitions that a batch changes again, and the difference
 * from what they gave before is the output.  An output row holds its input row, so
 * the stored output serves as the stored input too.
 */
#include "postgres.h"

#include "operator/bag.h"
#include "operator/change_sorter.h"
#include "operator/fragment.h"
#include "operator/over.h"
#include "operator/stateful.h"
#include "vector/netting.h"
#include "vector/weights.h"

/* The sort and the two nettings. */
#define SCRATCH_PARTS 3

typedef struct Over
{
	Operator base;
	Scratch *scratch;
	ChangeSorter *sorter;
	Bag *bag;
	RecordType *key_type;
	Netting *partitions; /* the input, as it now is, of those that change */
	Netting *difference;
	Operator *fragment;
	Carry copies;
	RowConsumer to_fragment;
	RowConsumer to_output;
} Over;

static void
take_back(void *arg, const BagEntries *entries)
{
	Over *over = arg;
	Rows rows = entries->rows;
	int64 weights[VECTOR_ROWS];

	netting_add(over->partitions, &rows);
	for (int row = 0; row < rows.count; row++)
		weights[row] = -rows.weights[row];
	rows.weights = weights;
	netting_add(over->difference, &rows);
	scratch_measure(over->scratch);
}

static void
gather_partitions(void *arg, const SortedChanges *changes)
{
	Over *over = arg;

	if (changes->new_keys.count > 0)
		bag_scan(over->bag, &changes->new_keys, take_back, over);
	netting_add(over->partitions, &changes->rows);
	scratch_measure(over->scratch);
}

static void
refuse_removals(RowConsumer *self, const Rows *rows)
{
	report_negative_count();
}

static void
push_copies(Over *over, const Rows *rows, const uint16 *listed, int count)
{
	Rows unweighted = *rows;

	CHECK_FOR_INTERRUPTS();
	unweighted.weights = NULL;
	rows_push(fragment_input(over->fragment, 0), carry_rows(&over->copies, &unweighted, listed, count));
}

/* Each copy of a row can get another result. */
static void
give_to_fragment(RowConsumer *self, const Rows *rows)
{
	Over *over = (Over *) ((char *) self - offsetof(Over, to_fragment));
	uint16 listed[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		for (int64 left = row_weight(rows, row); left > 0; left--)
		{
			listed[count++] = row;
			if (count < VECTOR_ROWS)
				continue;
			push_copies(over, rows, listed, count);
			count = 0;
		}
	}
	push_copies(over, rows, listed, count);
}

static void
store_and_output(RowConsumer *self, const Rows *rows)
{
	Over *over = (Over *) ((char *) self - offsetof(Over, to_output));

	bag_change(over->bag, records_pack(over->key_type, rows->columns, rows->count), rows, NULL, NULL);
	scratch_measure(over->scratch);
	rows_push(over->base.output, rows);
}

static void
over_push(RowConsumer *self, const Rows *rows)
{
	change_sorter_add(((Over *) self)->sorter, rows);
}

static void
over_begin(Operator *self, const BatchInfo *batch)
{
	Over *over = (Over *) self;

	change_sorter_reset(over->sorter);
	netting_reset(over->partitions);
	netting_reset(over->difference);
	netting_set_limit(over->partitions, scratch_share() / SCRATCH_PARTS);
	netting_set_limit(over->difference, scratch_share() / SCRATCH_PARTS);
	over->fragment->begin(over->fragment, batch);
}

static void
over_finish(Operator *self, const BatchInfo *batch)
{
	Over *over = (Over *) self;
	instr_time start = stopwatch_start();

	change_sorter_drain(over->sorter);
	netting_drain_removals(over->partitions, &(RowConsumer){refuse_removals});
	netting_drain_additions(over->partitions, &over->to_fragment);
	over->fragment->finish(over->fragment, batch);
	netting_drain(over->difference, &over->to_output);
	scratch_measure_anew(over->scratch);
	self->state->metrics.updates_ms += stopwatch_ms(start);
}

static Netting *
netting_in_scratch(Scratch *scratch, TupleDesc columns)
{
	Netting *netting = netting_create(columns);

	scratch_adopt(scratch, netting_context(netting));
	return netting;
}

Operator *
over_create(const OverSpec *spec, RowConsumer *output)
{
	Over *over = palloc0(sizeof(Over));
	OperatorState *state = palloc0(sizeof(OperatorState));
	TupleDesc key = leading_columns(spec->input, spec->nkeys);
	RankSpec unsorted = {.columns = spec->input, .nkeys = spec->nkeys};
	FragmentInput *input = palloc(sizeof(FragmentInput));

	state->name = "windowFunctions";
	state->route = route_of_columns(key, key->natts);
	over->base = (Operator){.input.push = over_push, .output = output, .state = state, .begin = over_begin, .finish = over_finish};
	over->scratch = scratch_create();
	over->sorter = change_sorter_create(&unsorted, rank_order_create(&unsorted), over->scratch, gather_partitions, over);
	over->bag = bag_create(state, "default", key, spec->columns, NULL);
	over->key_type = record_type_create(key, true);
	over->partitions = netting_in_scratch(over->scratch, spec->input);
	over->difference = netting_in_scratch(over->scratch, spec->columns);
	*input = (FragmentInput){spec->input_name, spec->input, bms_add_range(NULL, 0, spec->input->natts - 1)};
	over->fragment = fragment_create(&(FragmentSpec){.query = spec->query, .columns = spec->columns, .ninputs = 1, .inputs = input, .meter = spec->meter},
									 netting_input(over->difference));
	carry_init_all(&over->copies, spec->input->natts);
	over->to_fragment.push = give_to_fragment;
	over->to_output.push = store_and_output;
	return &over->base;
}
