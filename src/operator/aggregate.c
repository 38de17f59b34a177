/*
 * GROUP BY.
 *
 * A batch keeps the groups that it touches in a table of its own, so it costs the
 * store two calls per group however many rows it has.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "operator/aggregate_check.h"
#include "operator/aggregate_state.h"
#include "operator/distinct_inputs.h"
#include "operator/group_changes.h"
#include "operator/group_table.h"
#include "operator/late.h"
#include "operator/session_rows.h"
#include "operator/stateful.h"
#include "runtime/compat.h"
#include "vector/key_grid.h"

static void
add_to_groups(AggregateOperator *aggregate, const Rows *input)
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
	add_to_groups((AggregateOperator *) ((char *) self - offsetof(AggregateOperator, in_sessions)), rows);
}

/* Makes the key columns of set_rows those of one grouping set. */
static void
mask_keys(AggregateOperator *aggregate, int set_number, int count)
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
rows_of_set(AggregateOperator *aggregate, int set_number, const Rows *rows)
{
	CHECK_FOR_INTERRUPTS();
	memcpy(aggregate->set_rows.columns, rows->columns, aggregate->spec.input->natts * sizeof(Vector));
	mask_keys(aggregate, set_number, rows->count);
	aggregate->set_rows.weights = rows->weights;
	return &aggregate->set_rows;
}

static void
add_to_grouping_sets(AggregateOperator *aggregate, const Rows *rows)
{
	for (int i = 0; i < list_length(aggregate->spec.grouping_sets); i++)
		add_to_groups(aggregate, rows_of_set(aggregate, i, rows));
}

static ErrorData *
check_try_rows(InputCheck *self, const Rows *input)
{
	AggregateOperator *aggregate = (AggregateOperator *) ((char *) self - offsetof(AggregateOperator, check));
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
	AggregateOperator *aggregate = (AggregateOperator *) ((char *) self - offsetof(AggregateOperator, check));

	if (aggregate->distinct != NULL)
		distinct_inputs_end_trial(aggregate->distinct);
	return aggregate_check_end(aggregate->trial_groups, passed, self->results);
}

InputCheck *
aggregate_input_check(Operator *self)
{
	AggregateOperator *aggregate = (AggregateOperator *) self;

	aggregate->check = (InputCheck){check_try_rows, check_end};
	aggregate->trial_groups = aggregate_check_create(&aggregate->output, aggregate->key_type);
	return &aggregate->check;
}

static void
aggregate_push(RowConsumer *self, const Rows *rows)
{
	AggregateOperator *aggregate = (AggregateOperator *) self;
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

pg_noinline void
aggregate_load_states(AggregateOperator *aggregate, const Rows *states, char **live)
{
	const Datum *values = states->columns[aggregate->spec.key->natts].values;
	Bytes stored[VECTOR_ROWS];

	for (int i = 0; i < states->count; i++)
		stored[i] = (Bytes){VARDATA(DatumGetPointer(values[i])), VARSIZE(DatumGetPointer(values[i])) - VARHDRSZ};
	group_output_load(&aggregate->output, stored, states->count, live);
}

static void
merge_into_groups(AggregateOperator *aggregate, const Rows *states)
{
	const Rows *timely = without_late_rows(&aggregate->spec.expiry, aggregate->late_watermark, states, &aggregate->timely_states);
	char *from[VECTOR_ROWS];

	aggregate->base.state->metrics.rows_dropped_by_watermark += rows_behind_states(states) - rows_behind_states(timely);
	if (timely->count == 0)
		return;
	aggregate_load_states(aggregate, timely, from);
	group_table_add_states(aggregate->groups, timely->columns, from, timely->count);
	group_table_shed(aggregate->groups);
}

static void
push_states(RowConsumer *self, const Rows *states)
{
	AggregateOperator *aggregate = (AggregateOperator *) ((char *) self - offsetof(AggregateOperator, state_input));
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
	AggregateOperator *aggregate = (AggregateOperator *) self;

	aggregate->state_input.push = push_states;
	carry_init_all(&aggregate->timely_states, aggregate->spec.key->natts + 2);
	return &aggregate->state_input;
}

void
aggregate_add_empty_groups(Operator *self)
{
	AggregateOperator *aggregate = (AggregateOperator *) self;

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
	AggregateOperator *aggregate = arg;

	records_unpack(aggregate->key_type, entries->keys.items, entries->keys.count, aggregate->output.rows->columns);
	group_output_stored(&aggregate->output, entries->values, entries->keys.count);
}

static void
aggregate_begin(Operator *self, const BatchInfo *batch)
{
	AggregateOperator *aggregate = (AggregateOperator *) self;
	StateStore *store = self->state->stores[0];

	aggregate->late_watermark = batch->late_watermark;
	if (aggregate->spec.weighted != NULL ? store->methods->count(store) == 0 : batch->id == 0)
		aggregate_add_empty_groups(self);
}

static void
aggregate_finish(Operator *self, const BatchInfo *batch)
{
	AggregateOperator *aggregate = (AggregateOperator *) self;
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
	AggregateOperator *aggregate = palloc0(sizeof(AggregateOperator));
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
