/*
 * A join of weighted rows.  Each side is a bag, and a change to one is joined
 * with the other as it then stands.
 *
 * The net changes are applied in three steps: the outer side's removals, all of
 * the middle side's changes, and the outer side's additions.  So each pair existed
 * before the batch or exists after it, and an outer row that comes or goes sees
 * the middle side only as it was or as it will be.
 *
 * A side "watches" if its rows are output alone, for having partners or none.  Under
 * a condition each such row notes how many it has; without, it has them just when its
 * key is in the other bag.  A verdict that changes may change back within the batch,
 * so those rows are netted.
 */
#include "postgres.h"

#include "operator/key_groups.h"
#include "operator/partner_search.h"
#include "operator/scratch.h"
#include "operator/stateful.h"
#include "operator/weighted_join.h"
#include "vector/netting.h"
#include "vector/weights.h"

/* Of the nettings, no more than these are large at one time. */
#define SHARES 3

typedef struct WeightedJoin WeightedJoin;
typedef struct Side Side;

typedef struct SideConsumer
{
	RowConsumer consumer;
	Side *side;
} SideConsumer;

struct Side
{
	WeightedJoin *join;
	Side *other;
	int index;
	int nvalues;
	Bag *bag;
	bool watches;
	bool notes_matches;
	bool folds;	  /* is a pair, as far as it is read, the other side's row alone? */
	bool at_once; /* in this batch, are its rows applied as they come? */

	SideConsumer input;
	Carry matchable;
	Netting *changes;
	SideConsumer netted;
	PartnerSearch *search; /* NULL if its rows need not meet their partners */

	Netting *recounts; /* its stored rows, weighted by the change to their notes */
	SideConsumer recounted;

	Carry alone;
	Vector *output_columns;
	RowConsumer *alone_output; /* for rows as they come or go */
};

struct WeightedJoin
{
	Operator base;
	JoinSpec spec;
	Side sides[2];
	Side *outer;
	RecordType *key_type;
	Scratch *scratch;
	Netting *verdicts; /* NULL in an inner join */
	Rows output;
	Vector all_null;

	/* For the vector at work. */
	KeyGroups *groups;
	uint16 selected[VECTOR_ROWS];
	int64 matches[VECTOR_ROWS];
	int64 weights[VECTOR_ROWS];
	int8 flips[VECTOR_ROWS]; /* for a key: 1 if it has entered a bag, -1 if it has left */
};

/* Outputs the selected rows of a side with NULLs for the other, and with the join's weights. */
static void
emit_alone(Side *side, const Rows *rows, int count, RowConsumer *output)
{
	WeightedJoin *join = side->join;

	if (count == 0)
		return;
	for (int i = 0; i < join->output.ncolumns; i++)
		join->output.columns[i] = join->all_null;
	memcpy(side->output_columns, carry_selected(&side->alone, rows, join->selected, count)->columns, side->alone.ncarried * sizeof(Vector));
	join->output.count = count;
	rows_push(output, &join->output);
}

/* The weight of a row's output alone, as its copies gain their first partner. */
static int64
gain_of_match(const WeightedJoin *join, int64 copies)
{
	return join->spec.type == JOIN_SEMI ? copies : -copies;
}

static void
partners_change(void *arg, const Rows *partners, const int64 *copies)
{
	Side *side = arg;
	WeightedJoin *join = side->join;

	if (side->other->notes_matches)
	{
		netting_add(side->other->recounts, partners);
		scratch_measure(join->scratch);
	}
	if (!side->folds)
		return;
	for (int i = 0; i < partners->count; i++)
	{
		join->selected[i] = i;
		join->weights[i] = weight_product(partners->weights[i], copies[i]);
	}
	emit_alone(side->other, partners, partners->count, join->base.output);
}

static void
recount(RowConsumer *self, const Rows *rows)
{
	Side *side = ((SideConsumer *) self)->side;
	WeightedJoin *join = side->join;
	int count = 0;

	bag_add_to_notes(side->bag, records_pack(join->key_type, rows->columns + side->nvalues, rows->count), rows, join->weights, join->matches);
	for (int row = 0; row < rows->count; row++)
	{
		int flip = (join->matches[row] > 0) - (join->matches[row] - rows->weights[row] > 0);

		join->selected[count] = row;
		join->weights[count] = gain_of_match(join, flip * join->weights[row]);
		count += flip != 0;
	}
	emit_alone(side, rows, count, netting_input(join->verdicts));
	scratch_measure(join->scratch);
}

static void
flip_present_keys(void *arg, const BagEntries *found)
{
	WeightedJoin *join = arg;

	for (int i = 0; i < found->rows.count; i++)
		join->flips[found->origins[i]]++;
}

static void
emit_flipped(void *arg, const BagEntries *found)
{
	Side *side = arg;
	WeightedJoin *join = side->join;

	for (int i = 0; i < found->rows.count; i++)
	{
		join->selected[i] = i;
		join->weights[i] = gain_of_match(join, join->flips[found->origins[i]] * found->rows.weights[i]);
	}
	emit_alone(side, &found->rows, found->rows.count, netting_input(join->verdicts));
	scratch_measure(join->scratch);
}

/* Reads the other side's rows only for the keys that enter or leave this one. */
static void
store_and_flip_keys(Side *side, const Rows *rows, const Records *keys)
{
	WeightedJoin *join = side->join;
	Records *distinct = &join->groups->keys;
	int count = 0;

	key_groups_fill(join->groups, keys);
	memset(join->flips, 0, distinct->count);
	bag_scan_first(side->bag, distinct, flip_present_keys, join);
	for (int i = 0; i < distinct->count; i++)
		join->flips[i] = (int8) -join->flips[i];
	bag_change(side->bag, keys, rows, NULL, NULL);
	bag_scan_first(side->bag, distinct, flip_present_keys, join);
	for (int i = 0; i < distinct->count; i++)
	{
		join->selected[count] = i;
		join->flips[count] = join->flips[i];
		count += join->flips[count] != 0;
	}
	records_select(distinct, join->selected, count, distinct);
	if (count > 0)
		bag_scan(side->other->bag, distinct, emit_flipped, side->other);
}

static void
emit_by_verdict(Side *side, const Rows *rows)
{
	WeightedJoin *join = side->join;
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		join->selected[count] = row;
		join->weights[count] = row_weight(rows, row);
		count += (join->matches[row] > 0) == (join->spec.type == JOIN_SEMI);
	}
	emit_alone(side, rows, count, side->alone_output);
}

static void
apply_changes(RowConsumer *self, const Rows *rows)
{
	Side *side = ((SideConsumer *) self)->side;
	WeightedJoin *join = side->join;
	const Records *keys = records_pack(join->key_type, rows->columns + side->nvalues, rows->count);
	bool has_others = !bag_is_empty(side->other->bag);

	memset(join->matches, 0, rows->count * sizeof(int64));
	if (has_others && side->search != NULL)
		partner_search_run(side->search, rows, keys, join->matches);
	if (side->watches)
		emit_by_verdict(side, rows);
	if (has_others && side->other->watches && !side->other->notes_matches)
		store_and_flip_keys(side, rows, keys);
	else
		bag_change(side->bag, keys, rows, side->notes_matches ? join->matches : NULL, NULL);
}

static bool
has_null_key(const Side *side, const Rows *rows, int row)
{
	const JoinSpec *spec = &side->join->spec;

	for (int key = 0; key < spec->key->natts; key++)
	{
		if (vector_is_null(&rows->columns[side->nvalues + key], row) && !bms_is_member(key, spec->keys_matching_nulls))
			return true;
	}
	return false;
}

/* A row with a NULL key never has a partner, so it need not be kept. */
static const Rows *
settle_null_keys(Side *side, const Rows *rows)
{
	WeightedJoin *join = side->join;
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		if (!has_null_key(side, rows, row))
			continue;
		join->selected[count] = row;
		join->weights[count++] = row_weight(rows, row);
	}
	if (count == 0)
		return rows;
	join->base.state->metrics.custom_value += count;
	if (join_preserves(join->spec.type, side->index))
		emit_alone(side, rows, count, join->base.output);
	count = 0;
	for (int row = 0; row < rows->count; row++)
	{
		join->selected[count] = row;
		count += !has_null_key(side, rows, row);
	}
	return carry_selected(&side->matchable, rows, join->selected, count);
}

static void
take_input(RowConsumer *self, const Rows *input)
{
	Side *side = ((SideConsumer *) self)->side;
	instr_time start = stopwatch_start();
	const Rows *rows = settle_null_keys(side, input);

	if (side->at_once && !rows_have_removal(rows))
		rows_push(&side->netted.consumer, rows);
	else
		rows_push(netting_input(side->changes), rows);
	scratch_measure(side->join->scratch);
	side->join->base.state->metrics.updates_ms += stopwatch_ms(start);
}

static void
prepare_netting(Netting *netting)
{
	if (netting == NULL)
		return;
	netting_reset(netting);
	netting_set_limit(netting, scratch_share() / SHARES);
}

static bool
can_shrink(const Side *side)
{
	return !side->join->spec.sides[side->index].only_inserts && !bag_is_empty(side->bag);
}

/* Where no row can go, as in a first batch, there is nothing to net.  Only a verdict must wait. */
static void
join_begin(Operator *self, const BatchInfo *batch)
{
	WeightedJoin *join = (WeightedJoin *) self;
	bool only_grows = !can_shrink(join->outer) && !can_shrink(join->outer->other);

	join->outer->at_once = only_grows && !join->outer->watches;
	join->outer->other->at_once = only_grows;
	prepare_netting(join->verdicts);
	for (int i = LEFT_SIDE; i <= RIGHT_SIDE; i++)
	{
		prepare_netting(join->sides[i].changes);
		prepare_netting(join->sides[i].recounts);
	}
}

static void
update_notes(Side *side)
{
	if (side->notes_matches)
		netting_drain(side->recounts, &side->recounted.consumer);
}

static void
join_finish(Operator *self, const BatchInfo *batch)
{
	WeightedJoin *join = (WeightedJoin *) self;
	Side *outer = join->outer;
	Side *middle = outer->other;
	instr_time start = stopwatch_start();

	update_notes(outer);
	netting_drain_removals(outer->changes, &outer->netted.consumer);
	update_notes(middle);
	netting_drain_mixed(middle->changes, &middle->netted.consumer);
	update_notes(outer);
	netting_drain_additions(outer->changes, &outer->netted.consumer);
	update_notes(middle);
	if (join->verdicts != NULL)
		netting_drain_mixed(join->verdicts, self->output);
	scratch_measure_anew(join->scratch);
	self->state->metrics.updates_ms += stopwatch_ms(start);
}

static Netting *
counted_as_scratch(const WeightedJoin *join, Netting *netting)
{
	scratch_adopt(join->scratch, netting_context(netting));
	return netting;
}

static void
side_init(WeightedJoin *join, int index, TupleDesc input)
{
	Side *side = &join->sides[index];
	const JoinSpec *spec = &join->spec;

	side->join = join;
	side->other = &join->sides[1 - index];
	side->index = index;
	side->nvalues = spec->sides[index].values->natts;
	side->watches = join_preserves(spec->type, index) || (spec->type == JOIN_SEMI && index == LEFT_SIDE);
	side->notes_matches = side->watches && spec->condition != NULL;
	side->bag = bag_create(join->base.state, index == LEFT_SIDE ? "left" : "right", spec->key, spec->sides[index].values,
						   side->notes_matches ? "matches" : NULL);
	side->input = (SideConsumer){{take_input}, side};
	side->netted = (SideConsumer){{apply_changes}, side};
	side->recounted = (SideConsumer){{recount}, side};
	side->changes = counted_as_scratch(join, netting_create(input));
	if (side->notes_matches)
		side->recounts = counted_as_scratch(join, netting_create(input));
	carry_init_all(&side->matchable, input->natts);
	carry_init_all(&side->alone, spec->sides[index].values_read);
	side->output_columns = join->output.columns + (index == LEFT_SIDE ? 0 : spec->sides[LEFT_SIDE].values->natts);
	side->alone_output = side == join->outer || !side->watches ? join->base.output : netting_input(join->verdicts);
}

static void
make_search(Side *side)
{
	const WeightedJoin *join = side->join;
	const JoinSpec *spec = &join->spec;
	bool gives_pairs = spec->type != JOIN_SEMI && spec->type != JOIN_ANTI;

	side->folds = gives_pairs && side != join->outer && spec->sides[side->index].values_read == 0 && spec->condition != NULL;
	if (gives_pairs || side->watches || side->other->notes_matches)
		side->search = partner_search_create(spec, side->index, side->other->bag, gives_pairs && !side->folds ? join->base.output : NULL,
											 side->folds || side->other->notes_matches ? partners_change : NULL, side);
}

/* A side that watches is the outer one.  One that is not read does best in the middle, where its changes can cancel. */
static int
outer_side_of(const JoinSpec *spec)
{
	if (spec->type == JOIN_INNER && spec->sides[LEFT_SIDE].values_read == 0 && spec->sides[RIGHT_SIDE].values_read > 0)
		return RIGHT_SIDE;
	return spec->type == JOIN_RIGHT ? RIGHT_SIDE : LEFT_SIDE;
}

Operator *
weighted_join_create(const JoinSpec *spec, const TupleDesc *inputs, TupleDesc columns, RowConsumer *output)
{
	WeightedJoin *join = palloc0(sizeof(WeightedJoin));
	OperatorState *state = palloc0(sizeof(OperatorState));

	*state = (OperatorState){.name = "weightedJoin", .metrics.custom_name = "skippedNullValueCount"};
	state->route = route_of_columns(spec->key, spec->key->natts);
	join->base = (Operator){.output = output, .state = state, .begin = join_begin, .finish = join_finish};
	join->spec = *spec;
	join->outer = &join->sides[outer_side_of(spec)];
	join->key_type = record_type_create(spec->key, true);
	join->scratch = scratch_create();
	join->output = (Rows){0, columns->natts, palloc0(columns->natts * sizeof(Vector)), join->weights};
	join->all_null = vector_of_nulls();
	if (spec->type != JOIN_INNER)
	{
		join->verdicts = counted_as_scratch(join, netting_create_for(columns, join_columns_read(spec)));
		join->groups = key_groups_create(join->key_type);
	}
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		side_init(join, side, inputs[side]);
	for (int side = LEFT_SIDE; side <= RIGHT_SIDE; side++)
		make_search(&join->sides[side]);
	return &join->base;
}

RowConsumer *
weighted_join_input(Operator *join, int side)
{
	return &((WeightedJoin *) join)->sides[side].input.consumer;
}
