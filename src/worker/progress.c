/*
 * Gathering what a batch measured, for its commit entry.
 */
#include "postgres.h"

#include "state/open.h"
#include "worker/worker.h"

void
progress_add_sources(BatchProgress *progress, const SourceStats *stats, int nsources)
{
	Timestamp least = DT_NOEND;
	Timestamp greatest = DT_NOBEGIN;
	Timestamp mean = DT_NOBEGIN;
	int64 timed_rows = 0;

	progress->nsources = nsources;
	progress->source_rows = palloc(sizeof(int64) * nsources);
	progress->future_rows = palloc(sizeof(int64) * nsources);
	progress->source_watermarks = palloc(sizeof(Timestamp) * nsources);

	for (int i = 0; i < nsources; i++)
	{
		progress->source_rows[i] = stats[i].rows;
		progress->future_rows[i] = stats[i].future_rows;
		progress->input_rows += stats[i].rows;
		if (stats[i].timed_rows == 0)
			continue;

		least = Min(least, stats[i].least_time);
		greatest = Max(greatest, stats[i].greatest_time);
		if (timed_rows == 0)
			mean = stats[i].mean_time;
		else
		{
			double share = (double) stats[i].timed_rows / (double) (timed_rows + stats[i].timed_rows);
			double moved = (double) mean + ((double) stats[i].mean_time - (double) mean) * share;

			mean = Max(least, Min(greatest, (Timestamp) moved));
		}
		timed_rows += stats[i].timed_rows;
	}
	progress->event_times[0] = timed_rows > 0 ? least : DT_NOBEGIN;
	progress->event_times[1] = greatest;
	progress->event_times[2] = mean;
}

static void
add_metric(BatchProgress *progress, int operator_id, const char *name, int64 value)
{
	progress->metric_operators[progress->nmetrics] = operator_id;
	progress->metric_names[progress->nmetrics] = name;
	progress->metric_values[progress->nmetrics++] = value;
}

/* Returns the memory that its stores share with all others. */
static int64
commit_operator(BatchProgress *progress, int id, const OperatorState *state, const QueryOptions *options, int64 version)
{
	const StateProvider *provider = options->provider->table;
	int64 *counts = &progress->operator_counts[id * OPERATOR_COUNTS];
	double *times = &progress->operator_ms[id * OPERATOR_TIMES];
	int nmetrics = state_metric_count(provider);
	StateMetrics total = {0};
	instr_time mark;

	INSTR_TIME_SET_CURRENT(mark);
	for (int i = 0; i < state->nstores; i++)
		state->stores[i]->methods->commit(state->stores[i], state_new_mark(version));
	times[TIME_COMMIT] = lap_ms(&mark);
	times[TIME_UPDATES] = state->metrics.updates_ms;
	times[TIME_REMOVALS] = state->metrics.removals_ms;

	for (int i = 0; i < state->nstores; i++)
	{
		StateMetrics metrics = {0};

		state->stores[i]->methods->get_metrics(state->stores[i], &metrics);
		state_metrics_add(&total, &metrics, provider);
	}
	counts[COUNT_TOTAL] = total.entries;
	counts[COUNT_MEMORY_BYTES] = total.memory_bytes;
	counts[COUNT_UPDATED] = state->metrics.rows_updated;
	counts[COUNT_REMOVED] = state->metrics.rows_removed;
	counts[COUNT_DROPPED] = state->metrics.rows_dropped_by_watermark;
	counts[COUNT_PARTITIONS] = route_partitions(state->route, options->partitions);
	counts[COUNT_STORES] = state->nstores * counts[COUNT_PARTITIONS];

	progress->operator_names[id] = state->name;
	for (int m = 0; m < nmetrics; m++)
		add_metric(progress, id, state_metric(provider, m)->name, total.custom[m]);
	if (state->metrics.custom_name != NULL)
		add_metric(progress, id, state->metrics.custom_name, state->metrics.custom_value);
	return total.shared_memory_bytes;
}

int64
progress_commit_operators(BatchProgress *progress, const Execution *execution, int64 version)
{
	const StateProvider *provider = execution->options.provider->table;
	int count = list_length(execution->plan->states);
	int max_metrics = count * (state_metric_count(provider) + 1);
	int64 late_rows = 0;

	progress->noperators = count;
	progress->operator_names = palloc(sizeof(char *) * count);
	progress->operator_counts = palloc0(sizeof(int64) * count * OPERATOR_COUNTS);
	progress->operator_ms = palloc0(sizeof(double) * count * OPERATOR_TIMES);
	progress->metric_operators = palloc(sizeof(int64) * max_metrics);
	progress->metric_names = palloc(sizeof(char *) * max_metrics);
	progress->metric_values = palloc(sizeof(int64) * max_metrics);

	for (int id = 0; id < count; id++)
	{
		const OperatorState *state = list_nth(execution->plan->states, id);
		int64 shared_bytes = commit_operator(progress, id, state, &execution->options, version);

		/* Counted once, so that the operators' memory adds up to the query's. */
		if (id == count - 1)
			progress->operator_counts[id * OPERATOR_COUNTS + COUNT_MEMORY_BYTES] += shared_bytes;
		late_rows += state->metrics.rows_dropped_by_watermark;
	}
	return late_rows;
}
