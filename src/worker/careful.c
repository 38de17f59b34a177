/*
 * Running a batch again, carefully, after a data error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "operator/screen.h"
#include "plan/output.h"
#include "reject/result.h"
#include "reject/suspects.h"
#include "runtime/crew.h"
#include "runtime/crew_control.h"
#include "runtime/skipped.h"
#include "worker/careful.h"
#include "worker/rights.h"

/* Bad rows tend to recur, and loading the state again is dear. */
#define CAREFUL_BATCHES 100

/* Setting rows aside can make other groups fail.  After so many runs, the groups' own rows are set aside. */
#define MAX_RUNS 6

/* With on_error = fail: what ends the query, unless the careful run finds the row. */
static ErrorData *fatal_error;

/* The run has ended only to be made again, with what it has found. */
static bool starts_over;

/* The run was shared, and says nothing of how one process would fare. */
static bool crew_is_suspect;

/*
 * Only the process that meets a data error knows in which step it did.  And exchanges
 * can exceed temp_file_limit where one process needs no file.
 */
static bool
needs_run_alone(const ErrorData *error)
{
	if (is_data_error(error))
		return crew_raised_error();
	return error->sqlerrcode == ERRCODE_CONFIGURATION_LIMIT_EXCEEDED && crew_has_overflowed();
}

static bool
care_may_help(const Execution *execution, const ErrorData *error)
{
	const QueryPlan *plan = execution->plan;

	if (!is_data_error(error) || !execution->in_plan)
		return false;

	/* The checks of stateful operators know no weights, and window functions have none. */
	if (execution->cannot_skip)
		return false;

	/* A row that was set aside when it came might not be when it goes. */
	if (plan->retracts && execution->options.skip_errors)
		return false;
	if (execution->careful_batches > 0)
		return !execution->checks_inputs && plan_failed_in_state(plan) && execution->options.skip_errors;

	/* A constraint's own message shows the row. */
	if (!execution->options.skip_errors && ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION && error->detail != NULL)
		return false;
	if (meter_current() == &plan->output->step->meter)
		return execution->options.foreach_batch == NULL;
	return plan->states != NIL;
}

/* Returns the error if the batch was rolled back, to be run again. */
static ErrorData *
run_once(Worker *worker, Batch *batch, void (*run)(Worker *, Batch *))
{
	ErrorData *volatile error = NULL;

	starts_over = false;
	crew_forget_error();
	PG_TRY();
	{
		run(worker, batch);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(worker->batch_context);
		error = CopyErrorData();
		worker->execution->cannot_skip = worker->execution->in_plan && plan_failed_beyond_skipping(worker->execution->plan);
		crew_is_suspect = needs_run_alone(error);
		if (!starts_over && !crew_is_suspect && !care_may_help(worker->execution, error))
			PG_RE_THROW();
		worker->execution->checks_inputs |= !crew_is_suspect && plan_failed_in_state(worker->execution->plan);
		HOLD_INTERRUPTS();
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
		MemoryContextSwitchTo(worker->batch_context);
	}
	PG_END_TRY();
	return error;
}

void
careful_run(Worker *worker, Batch *batch, void (*run)(Worker *, Batch *))
{
	Execution *execution = worker->execution;
	bool has_input = batch_describe(worker, &batch->entry).input_rows > 0;

	suspects_forget();
	for (int number = 1;; number += !crew_is_suspect)
	{
		suspects_begin_run(has_input && number < MAX_RUNS);

		ErrorData *error = run_once(worker, batch, run);

		if (error == NULL)
			break;
		execution->stale = execution->state_is_void = execution->runs_alone = true;
		if (crew_is_suspect)
			continue;
		fatal_error = execution->options.skip_errors ? NULL : error;
		execution->careful_batches = CAREFUL_BATCHES;
	}
	execution->runs_alone = false;
	suspects_forget();
}

void
careful_begin(Execution *execution, Sink *sink)
{
	bool skips = execution->options.skip_errors;

	execution->in_plan = true;
	results_begin(skips, !skips && execution->careful_batches > 0 && rights_hide_state(execution->definition));
	if (skips && sink->write_ahead.push != NULL)
		screen_set_sink_check(execution->plan->screen, &sink->write_ahead);
}

void
careful_end(Execution *execution)
{
	execution->in_plan = false;
	if (fatal_error != NULL)
		ReThrowError(fatal_error);
	if (execution->careful_batches == 0)
		return;
	starts_over = suspects_grew();
	if (starts_over)
		elog(ERROR, "batch starts over to try the rows of refused groups");
	if (skipped_in_batch() > 0)
		execution->careful_batches = CAREFUL_BATCHES;
	else if (--execution->careful_batches == 0)
	{
		execution->stale = true;
		execution->checks_inputs = false;
	}
}
