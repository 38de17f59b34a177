/*
 * DISTINCT inside an aggregate, as a filter before it.
 */
#include "postgres.h"

#include "operator/carry.h"
#include "operator/distinct_inputs.h"
#include "operator/seen_keys.h"

typedef struct Marker
{
	DistinctInput input;
	StateStore **store;
	SeenKeys *seen;
	Datum is_first[VECTOR_ROWS];
} Marker;

struct DistinctInputs
{
	int nkeys;
	int width;
	int count;
	Marker *markers;
	Rows keyed; /* the group's keys, then one value */
	Carry candidates;
	Rows marked;
	OperatorMetrics *metrics;
};

DistinctInputs *
distinct_inputs_create(List *inputs, TupleDesc columns, int nkeys, Expiry expiry, OperatorState *state)
{
	DistinctInputs *distinct = palloc0(sizeof(DistinctInputs));
	int marked_width = columns->natts + list_length(inputs);

	distinct->metrics = &state->metrics;
	distinct->nkeys = nkeys;
	distinct->width = columns->natts;
	distinct->count = list_length(inputs);
	distinct->markers = palloc0(distinct->count * sizeof(Marker));
	distinct->keyed = (Rows){.ncolumns = nkeys + 1, .columns = palloc((nkeys + 1) * sizeof(Vector))};
	distinct->marked = (Rows){.ncolumns = marked_width, .columns = palloc(marked_width * sizeof(Vector))};
	carry_init_all(&distinct->candidates, nkeys + 1);

	for (int i = 0; i < distinct->count; i++)
	{
		Marker *marker = &distinct->markers[i];
		TupleDesc key = leading_columns(columns, nkeys + 1);
		int store = state->nstores++;

		marker->input = *(DistinctInput *) list_nth(inputs, i);
		TupleDescCopyEntry(key, (AttrNumber) (nkeys + 1), columns, (AttrNumber) (marker->input.value + 1));
		marker->seen = seen_keys_create(key, expiry);
		marker->store = &state->stores[store];
		state->store_names[store] = psprintf("distinct_%d", i);
		state->schemas[store] = (StateSchema){.key = key};
		distinct->marked.columns[distinct->width + i] = (Vector){marker->is_first, NULL};
	}
	return distinct;
}

static void
mark_firsts(DistinctInputs *distinct, Marker *marker, const Rows *rows, bool is_trial)
{
	const Vector *values = &rows->columns[marker->input.value];
	uint16 candidates[VECTOR_ROWS];
	uint16 firsts[VECTOR_ROWS];
	int count = 0;

	for (int row = 0; row < rows->count; row++)
	{
		marker->is_first[row] = BoolGetDatum(false);
		candidates[count] = row;
		count += !vector_is_null(values, row) && (marker->input.filter < 0 || DatumGetBool(rows->columns[marker->input.filter].values[row]));
	}
	if (count == 0)
		return;

	distinct->keyed.columns[distinct->nkeys] = *values;
	rows = carry_selected(&distinct->candidates, &distinct->keyed, candidates, count);
	count = is_trial ? seen_keys_try(marker->seen, *marker->store, rows, firsts) : seen_keys_add(marker->seen, *marker->store, rows, firsts);
	for (int i = 0; i < count; i++)
		marker->is_first[candidates[firsts[i]]] = BoolGetDatum(true);
	if (!is_trial)
		distinct->metrics->rows_updated += count;
}

static const Rows *
mark_rows(DistinctInputs *distinct, const Rows *rows, bool is_trial)
{
	memcpy(distinct->keyed.columns, rows->columns, distinct->nkeys * sizeof(Vector));
	memcpy(distinct->marked.columns, rows->columns, distinct->width * sizeof(Vector));
	distinct->keyed.count = distinct->marked.count = rows->count;
	for (int i = 0; i < distinct->count; i++)
		mark_firsts(distinct, &distinct->markers[i], rows, is_trial);
	return &distinct->marked;
}

const Rows *
distinct_inputs_mark(DistinctInputs *distinct, const Rows *rows)
{
	return mark_rows(distinct, rows, false);
}

const Rows *
distinct_inputs_try(DistinctInputs *distinct, const Rows *rows)
{
	return mark_rows(distinct, rows, true);
}

void
distinct_inputs_end_trial(DistinctInputs *distinct)
{
	for (int i = 0; i < distinct->count; i++)
		seen_keys_end_trial(distinct->markers[i].seen);
}
