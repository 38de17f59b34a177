/*
 * explain: a query's plan, and what its steps did in the last batch.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"

#include "api/arguments.h"
#include "api/watch.h"
#include "plan/steps.h"
#include "runtime/compat.h"
#include "runtime/settings.h"
#include "source/table_source.h"
#include "worker/definition_plan.h"

SQL_FUNCTION(streaming_explain);

static QueryPlan *
plan_of(const Definition *definition, bool vectorize)
{
	return definition_plan(definition, table_sources_open(definition->query, vectorize), vectorize);
}

static char *
batch_heading(int64 batch_id, const char *remark, const BatchProgress *progress)
{
	return psprintf("Batch " INT64_FORMAT "%s: rows in=" INT64_FORMAT " out=" INT64_FORMAT ", time=%.3f ms, of which the steps took %.3f ms",
					batch_id, remark, progress->input_rows, progress->output_rows,
					progress->phase_ms[PHASE_TRIGGER], progress->phase_ms[PHASE_ADD_BATCH]);
}

/* The plan that ran a batch, or NULL.  The worker's streaming.vectorize need not be this session's. */
static QueryPlan *
plan_of_batch(const Definition *definition, QueryPlan *plan, const BatchProgress *progress)
{
	if (!plan_fits_progress(plan, progress) && definition->vectorize)
		plan = plan_of(definition, !setting_vectorize);
	return plan_fits_progress(plan, progress) ? plan : NULL;
}

/* A batch that only moves the watermark says nothing of the steps before the state, so the last with input follows it. */
static List *
explain_batches(const Definition *definition, QueryPlan *plan)
{
	BatchProgress progress;
	int64 batch_id = commit_log_read_progress(definition->query, false, &progress);

	if (batch_id < 0)
		return lappend(plan_explain(plan), "No batch has run yet.");

	QueryPlan *ran = plan_of_batch(definition, plan, &progress);
	List *lines = list_make1(batch_heading(batch_id, "", &progress));

	if (ran == NULL)
		return lappend(list_concat(lines, plan_explain(plan)), "The plan has changed since that batch. The next will have figures for each step.");
	lines = list_concat(lines, plan_explain_batch(ran, &progress, OidIsValid(definition->sink), false));
	if (progress.input_rows > 0)
		return lines;

	batch_id = commit_log_read_progress(definition->query, true, &progress);
	if (batch_id < 0 || !plan_fits_progress(ran, &progress))
		return lines;
	lines = list_concat(lines, list_make2("", batch_heading(batch_id, ", the last with input", &progress)));
	return list_concat(lines, plan_explain_batch(ran, &progress, OidIsValid(definition->sink), true));
}

Datum
streaming_explain(PG_FUNCTION_ARGS)
{
	Definition *definition = argument_query(fcinfo, ACCESS_MANAGE);
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	bool vectorize = definition->vectorize && setting_vectorize;
	bool analyze = DatumGetBool(argument_required(fcinfo, 1, "analyze"));
	OwnerScope scope = query_enter(definition);
	QueryPlan *plan = plan_of(definition, vectorize);
	List *lines = analyze ? explain_batches(definition, plan) : plan_explain(plan);
	ListCell *cell;

	owner_leave(&scope);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	foreach(cell, lines)
	{
		Datum line = CStringGetTextDatum(lfirst(cell));
		bool isnull = false;

		tuplestore_putvalues(result->setResult, result->setDesc, &line, &isnull);
	}
	return (Datum) 0;
}
