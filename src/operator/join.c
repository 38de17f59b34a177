/*
 * A join of two streams.
 *
 * A row first probes the other side's store and is then put into its own, so
 * each pair is found once, by whichever comes second.  A key's rows are stored
 * in order of time, and a probe reads only those within reach.
 *
 * A position's minor part makes it unique, and its lowest bit says that the row
 * has matched.  The left row of a semi or anti join is settled by its first
 * match, and leaves the store.
 *
 * Functions with vectors on the stack are not inlined into those that push rows
 * on, whose frames add up along a chain of joins.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/first_matches.h"
#include "operator/join.h"
#include "operator/join_check.h"
#include "operator/late.h"
#include "operator/stateful.h"
#include "runtime/crew.h"
#include "state/remote/holders.h"

#define SERIAL_BITS 30

typedef struct Side
{
	RowConsumer input;
	struct StreamJoin *join;
	int index;
	const JoinSideSpec *spec;
	int nvalues;
	Vector *output_columns; /* its part of the join's output */
	RecordType *value_type;
	Rows *unpacked;
	LateRows late;
	Carry timely;
	Carry gathered;
	int64 serial; /* of the next row that this batch stores */
	bool preserved;
	bool settles;
} Side;

/* The work on one vector of a side's input. */
typedef struct Probe
{
	Side *side;
	Side *other;
	const Rows *rows;
	const Records *keys;
	uint16 probers[VECTOR_ROWS]; /* the rows that can match at all */
	bool matched[VECTOR_ROWS];

	/* Once first matches fill their memory, only the prober at work goes on, and the rest wait for another scan. */
	int last_prober; /* -1 until then */
	int nwaiting;
	uint16 waiting[VECTOR_ROWS];

	/* Pairs whose condition is still to be checked. */
	int npairs;
	uint16 origins[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes partners[VECTOR_ROWS];
} Probe;

typedef struct StreamJoin
{
	Operator base;
	JoinSpec spec;
	Side sides[2];
	RecordType *key_type;
	Rows output;
	Carry passed;
	Vector all_null;
	FirstMatches *first_matches; /* NULL in an inner join */
	BatchInfo batch;
	Probe probe;
} StreamJoin;

static StateStore *
store_of(const Side *side)
{
	return side->join->base.state->stores[side->index];
}

/* Outputs some of a side's rows, with NULLs for the other side. */
static void
emit_alone(Side *side, const Rows *rows, const uint16 *selected, int count)
{
	StreamJoin *join = side->join;

	for (int i = 0; i < join->output.ncolumns; i++)
		join->output.columns[i] = join->all_null;
	memcpy(side->output_columns, carry_selected(&side->gathered, rows, selected, count)->columns, side->nvalues * sizeof(Vector));
	join->output.count = count;
	rows_push(join->base.output, &join->output);
}

/* Notes the partners that had not matched before, and lists their pairs. */
static pg_noinline int
note_first_matches(Probe *probe, const uint16 *pairs, int npairs, uint16 *firsts)
{
	FirstMatches *matches = probe->side->join->first_matches;
	const Side *other = probe->other;
	FirstMatch found[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];
	int count = 0;

	for (int i = 0; i < npairs; i++)
	{
		firsts[count] = pairs[i];
		count += !(probe->positions[pairs[i]].minor & HAS_MATCHED);
	}
	if (count == 0)
		return 0;

	for (int i = 0; i < count; i++)
	{
		int pair = firsts[i];

		found[i] = (FirstMatch){probe->origins[pair], probe->positions[pair], expiry_of(&other->spec->expiry, other->unpacked->columns, pair)};
		values[i] = probe->partners[pair];
	}
	count = first_matches_add(matches, found, values, count, added);
	for (int i = 0; i < count; i++)
		firsts[i] = firsts[added[i]];
	if (first_matches_are_full(matches))
		probe->last_prober = probe->origins[other->unpacked->count - 1];
	return count;
}

static void
check_pairs(Probe *probe)
{
	Side *side = probe->side;
	Side *other = probe->other;
	StreamJoin *join = side->join;
	uint16 passing[VECTOR_ROWS];
	uint16 firsts[VECTOR_ROWS];
	int npassing = probe->npairs;
	int nfirsts = 0;

	CHECK_FOR_INTERRUPTS();
	records_unpack(other->value_type, probe->partners, probe->npairs, other->unpacked->columns);
	memcpy(other->output_columns, other->unpacked->columns, other->nvalues * sizeof(Vector));
	memcpy(side->output_columns, carry_rows(&side->gathered, probe->rows, probe->origins, probe->npairs)->columns, side->nvalues * sizeof(Vector));
	other->unpacked->count = join->output.count = probe->npairs;
	probe->npairs = 0;

	if (join->spec.condition != NULL)
		npassing = vector_expr_select(join->spec.condition, &join->output, passing);
	for (int i = 0; i < npassing; i++)
	{
		if (join->spec.condition == NULL)
			passing[i] = i;
		probe->matched[probe->origins[passing[i]]] = true;
	}
	if (other->preserved || other->settles)
		nfirsts = note_first_matches(probe, passing, npassing, firsts);

	if (!join->sides[LEFT_SIDE].settles)
		rows_push(join->base.output, carry_selected(&join->passed, &join->output, passing, npassing));
	else if (join->spec.type == JOIN_SEMI)
		emit_alone(other, other->unpacked, firsts, nfirsts);
}

static bool
add_pair(void *arg, int index, StatePosition position, Bytes value)
{
	Probe *probe = arg;
	int row = probe->probers[index];

	if (unlikely(probe->last_prober >= 0) && row != probe->last_prober)
	{
		probe->waiting[probe->nwaiting++] = row;
		return false;
	}
	if (probe->side->settles && probe->side->join->spec.condition == NULL)
		probe->matched[row] = true;
	if (probe->side->settles && probe->matched[row])
		return false;
	probe->origins[probe->npairs] = row;
	probe->positions[probe->npairs] = position;
	probe->partners[probe->npairs] = value;
	if (++probe->npairs == VECTOR_ROWS)
		check_pairs(probe);
	return true;
}

static void
apply_first_matches(void *arg, const uint16 *probers, StateEntries *entries, int count)
{
	Probe *probe = arg;
	StateStore *store = store_of(probe->other);

	records_select(probe->keys, probers, count, &entries->keys);
	store->methods->remove(store, &entries->keys, entries->positions);
	if (probe->other->settles)
	{
		probe->side->join->base.state->metrics.rows_removed += count;
		return;
	}
	for (int i = 0; i < count; i++)
		entries->positions[i].minor |= HAS_MATCHED;
	store->methods->put(store, entries);
}

static bool
can_match(const Side *side, const Rows *rows, int row)
{
	return join_can_match(&side->join->spec, side->index, rows, row);
}

static void
scan_partners(Probe *probe, int count)
{
	const Side *side = probe->side;
	StateStore *store = store_of(probe->other);
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	Records prefixes = {.items = items, .hashes = hashes};
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];

	for (int i = 0; i < count; i++)
		join_partner_times(&side->join->spec, side->index, probe->rows, probe->probers[i], &low[i], &high[i]);
	records_select(probe->keys, probe->probers, count, &prefixes);
	probe->npairs = probe->nwaiting = 0;
	probe->last_prober = -1;
	store->methods->prefix_scan(store, &prefixes, low, high, add_pair, probe);
	if (probe->npairs > 0)
		check_pairs(probe);
	if (side->join->first_matches != NULL)
		first_matches_drain(side->join->first_matches, apply_first_matches, probe);
}

static void
find_partners(Probe *probe)
{
	int count = 0;

	for (int row = 0; row < probe->rows->count; row++)
	{
		probe->matched[row] = false;
		probe->probers[count] = row;
		count += can_match(probe->side, probe->rows, row);
	}
	for (; count > 0; count = probe->nwaiting)
	{
		scan_partners(probe, count);
		memcpy(probe->probers, probe->waiting, probe->nwaiting * sizeof(uint16));
	}
}

static int64
next_minor(Side *side, bool matched)
{
	if (side->serial >> SERIAL_BITS != 0)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("a batch cannot add more than %d rows to one side of a join%s", (1 << SERIAL_BITS) / state_holders,
						state_holders > 1 ? " in one process" : ""),
				 errhint("Give the source a max_rows_per_batch.")));

	uint64 serial = side->serial;

	side->serial += state_holders;
	return (int64) (((uint64) side->join->batch.id << SERIAL_BITS | serial) << 1 | matched);
}

static pg_noinline void
store_rows(Probe *probe, const uint16 *selected, int count)
{
	Side *side = probe->side;
	const Records *packed = records_pack(side->value_type, probe->rows->columns, probe->rows->count);
	Bytes items[VECTOR_ROWS];
	uint32 hashes[VECTOR_ROWS];
	StatePosition positions[VECTOR_ROWS];
	Bytes values[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	StateEntries entries = {{0, items, hashes}, positions, values, expiries, .are_new = true};

	records_select(probe->keys, selected, count, &entries.keys);
	for (int i = 0; i < count; i++)
	{
		int row = selected[i];

		positions[i] = (StatePosition){join_time_of(side->spec, probe->rows, row), next_minor(side, probe->matched[row])};
		values[i] = packed->items[row];
		expiries[i] = expiry_of(&side->spec->expiry, probe->rows->columns, row);
	}
	store_of(side)->methods->put(store_of(side), &entries);
	side->join->base.state->metrics.rows_updated += count;
}

/* After the probe, a row is stored, output by itself, or forgotten. */
static void
place_rows(Probe *probe)
{
	Side *side = probe->side;
	const Rows *rows = probe->rows;
	uint16 stored[VECTOR_ROWS];
	uint16 alone[VECTOR_ROWS];
	int nstored = 0;
	int nalone = 0;

	for (int row = 0; row < rows->count; row++)
	{
		if (side->settles && probe->matched[row])
		{
			if (side->join->spec.type == JOIN_SEMI)
				alone[nalone++] = row;
		}
		else if (side->preserved && vector_is_null(&rows->columns[side->spec->expiry.column], row))
			alone[nalone++] = row; /* it cannot match, and would never expire */
		else if (side->preserved || can_match(side, rows, row))
			stored[nstored++] = row;
		else
			side->join->base.state->metrics.custom_value++;
	}
	if (nstored > 0)
		store_rows(probe, stored, nstored);
	if (nalone > 0)
		emit_alone(side, rows, alone, nalone);
}

static void
side_push(RowConsumer *self, const Rows *input)
{
	Side *side = (Side *) self;
	StreamJoin *join = side->join;
	Probe *probe = &join->probe;
	instr_time start = stopwatch_start();

	late_rows_report(&side->late, input);
	probe->side = side;
	probe->other = &join->sides[1 - side->index];
	probe->rows = drop_late_rows(join->base.state, &side->spec->lateness, join->batch.late_watermark, input, &side->timely);
	if (probe->rows->count == 0)
		return;
	probe->keys = records_pack(join->key_type, probe->rows->columns + side->nvalues, probe->rows->count);
	find_partners(probe);
	place_rows(probe);
	join->base.state->metrics.updates_ms += stopwatch_ms(start);
}

static void
emit_unmatched(void *arg, const StateEntries *entries)
{
	Side *side = arg;
	uint16 selected[VECTOR_ROWS];
	int count = 0;

	for (int i = 0; i < entries->keys.count; i++)
	{
		selected[count] = i;
		count += !(entries->positions[i].minor & HAS_MATCHED);
	}
	records_unpack(side->value_type, entries->values, entries->keys.count, side->unpacked->columns);
	side->unpacked->count = entries->keys.count;
	emit_alone(side, side->unpacked, selected, count);
}

static void
join_begin(Operator *self, const BatchInfo *batch)
{
	StreamJoin *join = (StreamJoin *) self;

	join->batch = *batch;

	/* Processes take turns with the numbers, since one may later hold the rows of all. */
	join->sides[LEFT_SIDE].serial = crew_member();
	join->sides[RIGHT_SIDE].serial = crew_member();
}

static void
join_finish(Operator *self, const BatchInfo *batch)
{
	for (int i = LEFT_SIDE; i <= RIGHT_SIDE; i++)
	{
		Side *side = &((StreamJoin *) self)->sides[i];

		if (side->spec->expiry.column >= 0)
			evict_expired(self->state, store_of(side), batch->watermark, side->preserved ? emit_unmatched : NULL, side);
	}
}

static void
side_init(StreamJoin *join, int index, Vector *output_columns)
{
	Side *side = &join->sides[index];
	OperatorState *state = join->base.state;

	side->input.push = side_push;
	side->join = join;
	side->index = index;
	side->spec = &join->spec.sides[index];
	side->nvalues = side->spec->values->natts;
	side->late = (LateRows){late_rows_select_expired, side, side->spec->values, &side->spec->lateness, &join->batch.late_watermark};
	late_rows_declare(&side->late, state, &side->input);
	side->output_columns = output_columns;
	side->value_type = record_type_create(side->spec->values, false);
	side->unpacked = rows_create(side->nvalues);
	side->preserved = join_preserves(join->spec.type, index);
	side->settles = index == LEFT_SIDE && (join->spec.type == JOIN_SEMI || join->spec.type == JOIN_ANTI);
	carry_init_all(&side->timely, side->nvalues + join->spec.key->natts);
	carry_init_all(&side->gathered, side->nvalues);
	state->store_names[index] = index == LEFT_SIDE ? "left" : "right";
	state->schemas[index] = (StateSchema){.key = join->spec.key, .value = side->spec->values, .ordered = true};
}

Operator *
join_create(const JoinSpec *spec, RowConsumer *output)
{
	StreamJoin *join = palloc0(sizeof(StreamJoin));
	OperatorState *state = palloc0(sizeof(OperatorState));
	int width = spec->sides[LEFT_SIDE].values->natts + spec->sides[RIGHT_SIDE].values->natts;

	*state = (OperatorState){.name = "symmetricHashJoin", .nstores = 2, .metrics.custom_name = "skippedNullValueCount"};
	state->route = route_of_columns(spec->key, spec->key->natts);
	join->base = (Operator){.output = output, .state = state, .begin = join_begin, .finish = join_finish};
	join->spec = *spec;
	join->key_type = record_type_create(spec->key, true);
	join->output = (Rows){.ncolumns = width, .columns = palloc0(width * sizeof(Vector))};
	join->all_null = vector_of_nulls();
	carry_init_all(&join->passed, width);
	side_init(join, LEFT_SIDE, join->output.columns);
	side_init(join, RIGHT_SIDE, join->output.columns + join->sides[LEFT_SIDE].nvalues);
	if (spec->type != JOIN_INNER)
		join->first_matches = first_matches_create();
	return &join->base;
}

void
join_make_checks(Operator *self, InputCheck **checks)
{
	StreamJoin *join = (StreamJoin *) self;

	join_checks_create(&join->spec, self->state, &join->batch.late_watermark, checks);
}

RowConsumer *
join_input(Operator *join, int side)
{
	return &((StreamJoin *) join)->sides[side].input;
}
