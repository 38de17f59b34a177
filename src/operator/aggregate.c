/*
 * GROUP BY.
 *
 * A batch keeps the groups that it touches in a table of its own, so it costs the
 * store two calls per group however many rows it has.
 *
 * With sliding windows, a row is added once, to its pane; the batch's panes are
 * then merged into the groups of their windows, early if they outgrow memory.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "operator/aggregate_check.h"
#include "operator/distinct_inputs.h"
#include "operator/group_changes.h"
#include "operator/group_table.h"
#include "operator/late.h"
#include "operator/session_rows.h"
#include "operator/stateful.h"
#include "runtime/compat.h"
#include "vector/key_grid.h"

typedef struct Aggregate
{
	Operator base;
	AggregateSpec spec;
	RecordType *key_type;
	Scratch *scratch;
	GroupTable *groups;
	KeptAggregates *kept;
	SessionRows *sessions;
	RowConsumer in_sessions;
	RowConsumer state_input;
	Carry timely_states;
	KeyTable *panes; /* the payload is a live state, then a count of rows */
	KeyGrid *pane_grid;
	Timestamp late_watermark;
	LateRows late;
	Carry timely;
	Rows *pane_keys;
	Carry window_keys;
	Rows set_rows; /* the input as one grouping set sees it */
	Vector all_null;
	Vector set_number;
	DistinctInputs *distinct;
	GroupOutput output;
	InputCheck check;
	AggregateCheck *trial_groups;
} Aggregate;

static void
add_to_groups(Aggregate *aggregate, const Rows *input)
{
	const Rows *rows = drop_late_rows(aggregate->base.state, &aggregate->spec.expiry, aggregate->late_watermark,
									  input, &aggregate->timely);

	if (rows->count == 0)
		return;
	if (aggregate->distinct != NULL)
		rows = distinct_inputs_mark(aggregate->distinct, rows);
	if (aggregate->kept != NULL)
		kept_add(aggregate->kept, rows);
	group_table_add_rows(aggregate->groups, rows);
}

static void
add_in_sessions(RowConsumer *self, const Rows *rows)
{
	add_to_groups((Aggregate *) ((char *) self - offsetof(Aggregate, in_sessions)), rows);
}

static int64 *
pane_row_count(const Aggregate *aggregate, char *pane)
{
	return (int64 *) (pane + aggregate->output.live_size);
}

/* Makes the key columns of set_rows those of one grouping set. */
static void
mask_keys(Aggregate *aggregate, int set_number, int count)
{
	const Bitmapset *used = list_nth(aggregate->spec.grouping_sets, set_number);
	int last_key = aggregate->spec.key->natts - 1;

	for (int key = 0; key < last_key; key++)
	{
		if (!bms_is_member(key, used))
			aggregate->set_rows.columns[key] = aggregate->all_null;
	}
	for (int row = 0; row < count; row++)
		aggregate->set_number.values[row] = Int32GetDatum(set_number);
	aggregate->set_rows.columns[last_key] = aggregate->set_number;
	aggregate->set_rows.count = count;
}

static const Rows *
rows_of_set(Aggregate *aggregate, int set_number, const Rows *rows)
{
	CHECK_FOR_INTERRUPTS();
	memcpy(aggregate->set_rows.columns, rows->columns, aggregate->spec.input->natts * sizeof(Vector));
	mask_keys(aggregate, set_number, rows->count);
	aggregate->set_rows.weights = rows->weights;
	return &aggregate->set_rows;
}

static void
add_to_grouping_sets(Aggregate *aggregate, const Rows *rows)
{
	for (int i = 0; i < list_length(aggregate->spec.grouping_sets); i++)
		add_to_groups(aggregate, rows_of_set(aggregate, i, rows));
}

static ErrorData *
check_try_rows(InputCheck *self, const Rows *input)
{
	Aggregate *aggregate = (Aggregate *) ((char *) self - offsetof(Aggregate, check));
	int nsets = list_length(aggregate->spec.grouping_sets);
	ErrorData *error = NULL;

	group_table_write_back(aggregate->groups);
	for (int i = 0; i < Max(nsets, 1) && error == NULL; i++)
	{
		const Rows *rows = without_late_rows(&aggregate->spec.expiry, aggregate->late_watermark,
											 nsets > 0 ? rows_of_set(aggregate, i, input) : input, &aggregate->timely);

		if (rows->count > 0 && aggregate->distinct != NULL)
			rows = distinct_inputs_try(aggregate->distinct, rows);
		if (rows->count > 0)
			error = aggregate_check_rows(aggregate->trial_groups, aggregate->base.state->stores[0], rows);
	}
	return error;
}

static ErrorData *
check_end(InputCheck *self, bool passed)
{
	Aggregate *aggregate = (Aggregate *) ((char *) self - offsetof(Aggregate, check));

	if (aggregate->distinct != NULL)
		distinct_inputs_end_trial(aggregate->distinct);
	return aggregate_check_end(aggregate->trial_groups, passed, self->results);
}

InputCheck *
aggregate_input_check(Operator *self)
{
	Aggregate *aggregate = (Aggregate *) self;

	aggregate->check = (InputCheck){check_try_rows, check_end};
	aggregate->trial_groups = aggregate_check_create(&aggregate->output, aggregate->key_type);
	return &aggregate->check;
}

/* A vector of pairs of a pane and one of its windows. */
typedef struct PaneWindows
{
	int count;
	uint16 origins[VECTOR_ROWS];
	Datum starts[VECTOR_ROWS];
	Datum ends[VECTOR_ROWS];
	char *panes[VECTOR_ROWS];
} PaneWindows;

static void
merge_with_bounds(Aggregate *aggregate, Rows *keys, PaneWindows *bounds, char **panes)
{
	const AggregateSpec *spec = &aggregate->spec;

	CHECK_FOR_INTERRUPTS();
	if (spec->window_start_key >= 0)
		keys->columns[spec->window_start_key] = (Vector){bounds->starts, NULL};
	if (spec->window_end_key >= 0)
		keys->columns[spec->window_end_key] = (Vector){bounds->ends, NULL};
	group_table_add_states(aggregate->groups, keys->columns, panes, keys->count);
}

static void
merge_into_windows(Aggregate *aggregate, PaneWindows *pairs)
{
	merge_with_bounds(aggregate, carry_rows(&aggregate->window_keys, aggregate->pane_keys, pairs->origins, pairs->count), pairs, pairs->panes);
	pairs->count = 0;
}

static inline Timestamp
time_in_pane(const AggregateSpec *spec, const Vector *keys, int row)
{
	return spec->window_start_key >= 0 ? DatumGetTimestamp(keys[spec->window_start_key].values[row]) : DatumGetTimestamp(keys[spec->window_end_key].values[row]) - 1;
}

/* When one of a pane's windows expires. */
static inline int64
window_expiry(const AggregateSpec *spec, const Vector *keys, int row, Timestamp start)
{
	if (spec->expiry.column >= 0 && spec->expiry.column == spec->window_start_key)
		return time_plus(start, spec->expiry.lag);
	if (spec->expiry.column >= 0 && spec->expiry.column == spec->window_end_key)
		return time_plus(start + spec->folded->size, spec->expiry.lag);
	return expiry_of(&spec->expiry, keys, row);
}

/* A row's first window is the first to expire. */
static int
select_late_for_panes(const LateRows *late, const Rows *rows, uint16 *selected)
{
	const AggregateSpec *spec = &((const Aggregate *) late->owner)->spec;
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		Timestamp start = 0;

		if (windows_of(spec->folded, time_in_pane(spec, rows->columns, row), &start) > 0 &&
			is_expired(window_expiry(spec, rows->columns, row, start), *late->watermark))
			selected[count++] = row;
	}
	return count;
}

static void
fold_pane(Aggregate *aggregate, int row, char *pane, PaneWindows *pairs)
{
	const AggregateSpec *spec = &aggregate->spec;
	const Vector *keys = aggregate->pane_keys->columns;
	Timestamp inside = time_in_pane(spec, keys, row);
	Timestamp start = 0;

	for (int left = windows_of(spec->folded, inside, &start); left > 0; left--, start += spec->folded->slide)
	{
		Timestamp end = start + spec->folded->size;

		if (spec->expiry.column >= 0 && is_expired(window_expiry(spec, keys, row, start), aggregate->late_watermark))
		{
			aggregate->base.state->metrics.rows_dropped_by_watermark += *pane_row_count(aggregate, pane);
			continue;
		}
		pairs->origins[pairs->count] = row;
		pairs->starts[pairs->count] = TimestampGetDatum(start);
		pairs->ends[pairs->count] = TimestampGetDatum(end);
		pairs->panes[pairs->count] = pane;
		if (++pairs->count == VECTOR_ROWS)
			merge_into_windows(aggregate, pairs);
	}
}

/* Sets each pane's first window.  Returns how many windows each has, or 0 unless all have as many and none is late. */
static int
find_first_windows(const Aggregate *aggregate, int count, Datum *starts)
{
	const AggregateSpec *spec = &aggregate->spec;
	const Vector *keys = aggregate->pane_keys->columns;
	Timestamp previous = 0;
	Timestamp start = 0;
	int nwindows = 0;

	for (int row = 0; row < count; row++)
	{
		Timestamp inside = time_in_pane(spec, keys, row);

		if (row == 0 || inside != previous)
		{
			int own = windows_of(spec->folded, inside, &start);

			if (own == 0 || (row > 0 && own != nwindows))
				return 0;
			nwindows = own;
			previous = inside;
		}
		if (spec->expiry.column >= 0 && is_expired(window_expiry(spec, keys, row, start), aggregate->late_watermark))
			return 0;
		starts[row] = TimestampGetDatum(start);
	}
	return nwindows;
}

/* Merges all panes into their first windows, then into their second, and so on, which leaves the other keys in place. */
static bool
fold_in_step(Aggregate *aggregate, char **panes, int count, PaneWindows *room)
{
	const AggregateSpec *spec = &aggregate->spec;
	int nwindows = find_first_windows(aggregate, count, room->starts);
	int64 size = spec->folded->size;
	int64 slide = spec->folded->slide;

	aggregate->pane_keys->count = count;
	for (int i = 0; i < nwindows; i++)
	{
		for (int row = 0; row < count; row++)
			room->ends[row] = room->starts[row] + size;
		merge_with_bounds(aggregate, carry_all(&aggregate->window_keys, aggregate->pane_keys), room, panes);
		for (int row = 0; row < count; row++)
			room->starts[row] += slide;
	}
	return nwindows > 0;
}

static void
fold_panes(Aggregate *aggregate)
{
	PaneWindows pairs;
	char *panes[VECTOR_ROWS];

	pairs.count = 0;
	for (int64 first = 0; first < key_table_count(aggregate->panes); first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(aggregate->panes, first, panes);

		records_unpack(aggregate->key_type, keys->items, keys->count, aggregate->pane_keys->columns);
		if (fold_in_step(aggregate, panes, keys->count, &pairs))
			continue;
		for (int row = 0; row < keys->count; row++)
			fold_pane(aggregate, row, panes[row], &pairs);
		if (pairs.count > 0)
			merge_into_windows(aggregate, &pairs);
	}
	key_table_reset(aggregate->panes);
	(void) scratch_measure_anew(aggregate->scratch);
	group_table_shed(aggregate->groups);
}

/* Their table has half of the share.  What their states point to lies among the groups'. */
static bool
panes_are_full(Aggregate *aggregate, int more_keys)
{
	int64 held = scratch_measure(aggregate->scratch);
	int64 in_table = (int64) key_table_memory(aggregate->panes) + key_table_growth(aggregate->panes, more_keys);

	return in_table > scratch_share() / 2 || held > scratch_share() / 8 * 9;
}

static void
add_to_panes(Aggregate *aggregate, const Rows *rows)
{
	char *live[VECTOR_ROWS];

	if (panes_are_full(aggregate, rows->count))
		fold_panes(aggregate);
	key_grid_add(aggregate->pane_grid, rows->columns, rows->count, live, scratch_add_keys);
	for (int row = 0; row < rows->count; row++)
		(*pane_row_count(aggregate, live[row]))++;
	aggregate_set_accumulate(aggregate->spec.set, live, rows);
}

static void
aggregate_push(RowConsumer *self, const Rows *rows)
{
	Aggregate *aggregate = (Aggregate *) self;
	instr_time start = stopwatch_start();

	late_rows_report(&aggregate->late, rows);
	if (aggregate->panes != NULL)
		add_to_panes(aggregate, rows);
	else if (aggregate->sessions != NULL)
		session_rows_add(aggregate->sessions, rows);
	else if (aggregate->spec.grouping_sets != NIL)
		add_to_grouping_sets(aggregate, rows);
	else
		add_to_groups(aggregate, rows);
	aggregate->base.state->metrics.updates_ms += stopwatch_ms(start);
}

static int64
rows_behind_states(const Rows *states)
{
	const Datum *counts = states->columns[states->ncolumns - 1].values;
	int64 rows = 0;

	for (int i = 0; i < states->count; i++)
		rows += DatumGetInt64(counts[i]);
	return rows;
}

static pg_noinline void
load_states(Aggregate *aggregate, const Rows *states, char **live)
{
	const Datum *values = states->columns[aggregate->spec.key->natts].values;
	Bytes stored[VECTOR_ROWS];

	for (int i = 0; i < states->count; i++)
		stored[i] = (Bytes){VARDATA(DatumGetPointer(values[i])), VARSIZE(DatumGetPointer(values[i])) - VARHDRSZ};
	group_output_load(&aggregate->output, stored, states->count, live);
}

static void
merge_into_panes(Aggregate *aggregate, const Rows *states)
{
	char *from[VECTOR_ROWS];
	char *panes[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (panes_are_full(aggregate, states->count))
		fold_panes(aggregate);
	load_states(aggregate, states, from);
	scratch_add_keys(aggregate->panes, records_pack(aggregate->key_type, states->columns, states->count), panes, added);
	for (int i = 0; i < states->count; i++)
		*pane_row_count(aggregate, panes[i]) += DatumGetInt64(states->columns[states->ncolumns - 1].values[i]);
	aggregate_set_merge(aggregate->spec.set, panes, from, states->count);
}

static void
merge_into_groups(Aggregate *aggregate, const Rows *states)
{
	const Rows *timely = without_late_rows(&aggregate->spec.expiry, aggregate->late_watermark, states, &aggregate->timely_states);
	char *from[VECTOR_ROWS];

	aggregate->base.state->metrics.rows_dropped_by_watermark += rows_behind_states(states) - rows_behind_states(timely);
	if (timely->count == 0)
		return;
	load_states(aggregate, timely, from);
	group_table_add_states(aggregate->groups, timely->columns, from, timely->count);
	group_table_shed(aggregate->groups);
}

static void
push_states(RowConsumer *self, const Rows *states)
{
	Aggregate *aggregate = (Aggregate *) ((char *) self - offsetof(Aggregate, state_input));
	instr_time start = stopwatch_start();

	if (aggregate->panes != NULL)
		merge_into_panes(aggregate, states);
	else
		merge_into_groups(aggregate, states);
	aggregate->base.state->metrics.updates_ms += stopwatch_ms(start);
}

RowConsumer *
aggregate_state_input(Operator *self)
{
	Aggregate *aggregate = (Aggregate *) self;

	aggregate->state_input.push = push_states;
	carry_init_all(&aggregate->timely_states, aggregate->spec.key->natts + 2);
	return &aggregate->state_input;
}

void
aggregate_add_empty_groups(Operator *self)
{
	Aggregate *aggregate = (Aggregate *) self;

	if (aggregate->spec.key->natts == 0)
		group_table_touch(aggregate->groups, NULL);
	for (int i = 0; i < list_length(aggregate->spec.grouping_sets); i++)
	{
		if (bms_is_empty(list_nth(aggregate->spec.grouping_sets, i)))
		{
			mask_keys(aggregate, i, 1);
			group_table_touch(aggregate->groups, aggregate->set_rows.columns);
		}
	}
}

static void
emit_stored(void *arg, const StateEntries *entries)
{
	Aggregate *aggregate = arg;

	records_unpack(aggregate->key_type, entries->keys.items, entries->keys.count, aggregate->output.rows->columns);
	group_output_stored(&aggregate->output, entries->values, entries->keys.count);
}

static void
aggregate_begin(Operator *self, const BatchInfo *batch)
{
	Aggregate *aggregate = (Aggregate *) self;
	StateStore *store = self->state->stores[0];

	aggregate->late_watermark = batch->late_watermark;
	if (aggregate->spec.weighted != NULL ? store->methods->count(store) == 0 : batch->id == 0)
		aggregate_add_empty_groups(self);
}

static void
aggregate_finish(Operator *self, const BatchInfo *batch)
{
	Aggregate *aggregate = (Aggregate *) self;
	instr_time start = stopwatch_start();

	if (aggregate->panes != NULL)
		fold_panes(aggregate);
	if (aggregate->sessions != NULL)
		session_rows_finish(aggregate->sessions);
	if (aggregate->kept != NULL)
		kept_settle(aggregate->kept);
	self->state->metrics.updates_ms += stopwatch_ms(start);
	group_table_finish(aggregate->groups);
	if (aggregate->kept != NULL)
		kept_end_batch(aggregate->kept);
	group_output_finish(&aggregate->output, self->state, batch, emit_stored, aggregate);
}

/*
 * All groups that a row goes to must lie in one partition.  So the route has no
 * key that a grouping set lacks, and no timestamp, which may be a window's bound.
 */
static Bitmapset *
route_of_groups(const AggregateSpec *spec)
{
	Bitmapset *route = route_of_columns(spec->key, spec->key->natts);
	ListCell *cell;

	for (int key = 0; key < spec->key->natts; key++)
	{
		Oid type = getBaseType(TupleDescAttr(spec->key, key)->atttypid);

		if (type == TIMESTAMPOID || type == TIMESTAMPTZOID)
			route = bms_del_member(route, key);
	}
	foreach(cell, spec->grouping_sets)
		route = bms_int_members(route, lfirst(cell));
	return route;
}

Operator *
aggregate_create(const AggregateSpec *spec, RowConsumer *output)
{
	Aggregate *aggregate = palloc0(sizeof(Aggregate));
	int nkeys = spec->key->natts;

	aggregate->base = (Operator){
		.input.push = aggregate_push,
		.output = output,
		.state = operator_state_create("stateStoreSave", (StateSchema){.key = spec->key}),
		.begin = aggregate_begin,
		.finish = aggregate_finish,
	};
	aggregate->base.state->route = route_of_groups(spec);
	aggregate->spec = *spec;
	aggregate->late = (LateRows){spec->folded != NULL ? select_late_for_panes : late_rows_select_expired, aggregate, spec->input,
								 &aggregate->spec.expiry, &aggregate->late_watermark};
	late_rows_declare(&aggregate->late, aggregate->base.state, NULL);
	aggregate->key_type = record_type_create(spec->key, true);
	group_output_init(&aggregate->output, &aggregate->spec, output);
	aggregate->scratch = scratch_create();
	scratch_adopt(aggregate->scratch, aggregate_set_batch_memory(spec->set));
	carry_init_all(&aggregate->timely, spec->input->natts);
	if (spec->distinct_inputs != NIL)
		aggregate->distinct = distinct_inputs_create(spec->distinct_inputs, spec->input, nkeys, spec->expiry, aggregate->base.state);
	if (spec->folded != NULL)
	{
		aggregate->panes = scratch_key_table(aggregate->scratch, aggregate->key_type, aggregate->output.live_size + sizeof(int64));
		aggregate->pane_grid = key_grid_create(aggregate->panes, aggregate->key_type, spec->key);
		aggregate->pane_keys = rows_create(nkeys);
		carry_init_all(&aggregate->window_keys, nkeys);
	}
	if (spec->weighted != NULL)
	{
		aggregate->in_sessions.push = add_in_sessions;
		if (spec->weighted->by_session)
			aggregate->sessions = session_rows_create(spec->input, nkeys, aggregate->base.state, &aggregate->in_sessions);
		group_changes_init(&aggregate->spec, aggregate->base.state, output);
		aggregate->kept = spec->weighted->kept;
	}
	aggregate->groups = group_table_create(&aggregate->output, aggregate->base.state, aggregate->key_type, aggregate->scratch, aggregate->panes);
	if (spec->grouping_sets != NIL)
	{
		aggregate->set_rows = (Rows){.ncolumns = spec->input->natts, .columns = palloc0(spec->input->natts * sizeof(Vector))};
		aggregate->set_number = vector_create();
		aggregate->all_null = vector_of_nulls();
	}
	return &aggregate->base;
}
