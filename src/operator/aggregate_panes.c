/*
 * GROUP BY over sliding windows.
 *
 * A row is added once, to its pane; the batch's panes are then merged into the
 * groups of their windows, early if they outgrow memory.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "operator/aggregate_state.h"
#include "operator/group_table.h"
#include "operator/late.h"
#include "vector/key_grid.h"

static int64 *
pane_row_count(const AggregateOperator *aggregate, char *pane)
{
	return (int64 *) (pane + aggregate->output.live_size);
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
merge_with_bounds(AggregateOperator *aggregate, Rows *keys, PaneWindows *bounds, char **panes)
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
merge_into_windows(AggregateOperator *aggregate, PaneWindows *pairs)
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
int
select_late_for_panes(const LateRows *late, const Rows *rows, uint16 *selected)
{
	const AggregateSpec *spec = &((const AggregateOperator *) late->owner)->spec;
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
fold_pane(AggregateOperator *aggregate, int row, char *pane, PaneWindows *pairs)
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
find_first_windows(const AggregateOperator *aggregate, int count, Datum *starts)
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
fold_in_step(AggregateOperator *aggregate, char **panes, int count, PaneWindows *room)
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

void
fold_panes(AggregateOperator *aggregate)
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
panes_are_full(AggregateOperator *aggregate, int more_keys)
{
	int64 held = scratch_measure(aggregate->scratch);
	int64 in_table = (int64) key_table_memory(aggregate->panes) + key_table_growth(aggregate->panes, more_keys);

	return in_table > scratch_share() / 2 || held > scratch_share() / 8 * 9;
}

void
add_to_panes(AggregateOperator *aggregate, const Rows *rows)
{
	char *live[VECTOR_ROWS];

	if (panes_are_full(aggregate, rows->count))
		fold_panes(aggregate);
	key_grid_add(aggregate->pane_grid, rows->columns, rows->count, live, scratch_add_keys);
	for (int row = 0; row < rows->count; row++)
		(*pane_row_count(aggregate, live[row]))++;
	aggregate_set_accumulate(aggregate->spec.set, live, rows);
}

void
merge_into_panes(AggregateOperator *aggregate, const Rows *states)
{
	char *from[VECTOR_ROWS];
	char *panes[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	if (panes_are_full(aggregate, states->count))
		fold_panes(aggregate);
	aggregate_load_states(aggregate, states, from);
	scratch_add_keys(aggregate->panes, records_pack(aggregate->key_type, states->columns, states->count), panes, added);
	for (int i = 0; i < states->count; i++)
		*pane_row_count(aggregate, panes[i]) += DatumGetInt64(states->columns[states->ncolumns - 1].values[i]);
	aggregate_set_merge(aggregate->spec.set, panes, from, states->count);
}
