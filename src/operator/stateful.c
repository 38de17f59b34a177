/*
 * What all stateful operators do alike.
 */
#include "postgres.h"

#include "operator/stateful.h"
#include "vector/bounds.h"

OperatorState *
operator_state_create(const char *name, StateSchema schema)
{
	OperatorState *state = palloc0(sizeof(OperatorState));

	state->name = name;
	state->nstores = 1;
	state->store_names[0] = "default";
	state->schemas[0] = schema;
	state->route = route_of_columns(schema.key, schema.key->natts);
	return state;
}

/* A later time never expires sooner, so the least one speaks for all. */
static bool
none_is_late(const Expiry *expiry, Timestamp watermark, const Rows *rows)
{
	const Vector *times = &rows->columns[expiry->column];
	Datum least;

	if (times->nulls != NULL || expiry->calendar != NULL || expiry->of_date)
		return false;
	least = TimestampGetDatum(vector_bounds(times, rows->count).least);
	return !is_expired(expiry_of(&(Expiry){.lag = expiry->lag}, &(Vector){&least}, 0), watermark);
}

const Rows *
without_late_rows(const Expiry *expiry, Timestamp late_watermark, const Rows *rows, Carry *carry)
{
	uint16 selected[VECTOR_ROWS];

	if (expiry->column < 0 || late_watermark == NO_WATERMARK)
		return rows;
	if (none_is_late(expiry, late_watermark, rows))
		return carry_all(carry, rows);
	return carry_selected(carry, rows, selected, select_unexpired(expiry, rows, late_watermark, selected));
}

const Rows *
drop_late_rows(OperatorState *state, const Expiry *expiry, Timestamp late_watermark, const Rows *rows, Carry *carry)
{
	const Rows *timely = without_late_rows(expiry, late_watermark, rows, carry);

	state->metrics.rows_dropped_by_watermark += rows->count - timely->count;
	return timely;
}

void
evict_expired(OperatorState *state, StateStore *store, Timestamp watermark, StateVisitor visitor, void *arg)
{
	if (watermark == NO_WATERMARK)
		return;

	instr_time start = stopwatch_start();

	state->metrics.rows_removed += store->methods->expire(store, Min(watermark, EXPIRES_LAST), visitor, arg);
	state->metrics.removals_ms += stopwatch_ms(start);
}

void
records_select(const Records *records, const uint16 *selected, int count, Records *subset)
{
	for (int i = 0; i < count; i++)
	{
		subset->items[i] = records->items[selected[i]];
		subset->hashes[i] = records->hashes[selected[i]];
	}
	subset->count = count;
}
