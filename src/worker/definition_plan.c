/*
 * Planning a stored query, and finding where its output goes.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "catalog/view.h"
#include "plan/fingerprint.h"
#include "source/table_source.h"
#include "worker/definition_plan.h"
#include "worker/options.h"
#include "worker/output_mode.h"
#include "worker/rights.h"

PlanRequest
definition_plan_request(const Definition *definition, SourceSpec *specs, int nsources, bool vectorize)
{
	QueryOptions options = options_parse(definition->options);

	return (PlanRequest){
		.name = definition->name,
		.query = view_read(definition->view),
		.nsources = nsources,
		.sources = specs,
		.mode = output_mode_parse(definition->output_mode),
		.vectorize = vectorize,
		.native_aggregates = definition->vectorize,
		.partial_groups = definition->partial_groups,
		.dedup_within_watermark = options.dedup_within_watermark,
		.screened = options.skip_errors || options.rejects != NULL,
		.keeps_rejects = options.rejects != NULL,
		.skip_errors = options.skip_errors,
		.partitions = options.partitions,
		.state_ttl = options.state_ttl,
		.watermark_column = options.watermark_column,
		.refill = options.foreach_batch != NULL};
}

PlanRequest
definition_request_for_sources(const Definition *definition, List *sources, bool vectorize)
{
	SourceSpec *specs = palloc(sizeof(SourceSpec) * list_length(sources));

	for (int i = 0; i < list_length(sources); i++)
		specs[i] = ((Source *) list_nth(sources, i))->spec;
	return definition_plan_request(definition, specs, list_length(sources), vectorize);
}

QueryPlan *
definition_plan_unchecked(const Definition *definition, List *sources)
{
	PlanRequest request = definition_request_for_sources(definition, sources, false);

	return plan_query(&request);
}

QueryPlan *
definition_plan_screened(const Definition *definition, List *sources, bool vectorize)
{
	PlanRequest request = definition_request_for_sources(definition, sources, vectorize);

	request.screened = true;
	return plan_query(&request);
}

QueryPlan *
definition_plan_as_requested(const Definition *definition, List *sources, PlanRequest request)
{
	QueryPlan *plan;

	definition_check_format(definition);
	fingerprint_check_format(definition->fingerprint);
	if (list_length(sources) != list_length(definition->sources))
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("definition of streaming query \"%s\" is damaged", definition->name),
				errdetail("It lists %d sources, but %d are registered.", list_length(definition->sources), list_length(sources)),
				errhint("Restore the database from a backup, or drop the query and create it again."));
	for (int i = 0; i < request.nsources; i++)
		table_source_check(request.sources[i].relid);
	plan = plan_query(&request);
	rights_check(definition, &request);
	if (strcmp(plan_fingerprint(plan, sources), definition->fingerprint) != 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("state of streaming query \"%s\" no longer fits its definition", definition->name),
				errdetail("A view, function or type that it uses has changed %s.", plan->retracts ? "what it computes, so rows could not be taken back" : "its keys, windows or aggregates"),
				errhint("Undo that change, or start over with streaming.alter_query(name, reset => true)."));
	return plan;
}

QueryPlan *
definition_plan(const Definition *definition, List *sources, bool vectorize)
{
	return definition_plan_as_requested(definition, sources, definition_request_for_sources(definition, sources, vectorize));
}

/* The sink's view follows renames, and a restore, which may renumber columns. */
AttrNumber *
definition_sink_attnums(const Definition *definition, int ncolumns)
{
	List *targets = view_read(definition->sink_view)->targetList;
	AttrNumber *attnums = palloc(sizeof(AttrNumber) * ncolumns);
	int found = 0;

	while (found < Min(ncolumns, list_length(targets)))
	{
		Expr *column = list_nth_node(TargetEntry, targets, found)->expr;

		if (!IsA(column, Var))
			break;
		attnums[found++] = ((Var *) column)->varattno;
	}
	if (found != ncolumns || found != list_length(targets))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("columns of streaming query \"%s\" no longer match its sink", definition->name),
				errhint("Undo the change to the view that it uses, or start over with streaming.alter_query(name, reset => true)."));
	return attnums;
}

SinkCommand
definition_command(const Definition *definition, const QueryPlan *plan)
{
	return (SinkCommand){
		.text = options_parse(definition->options).foreach_batch,
		.spec = &plan->sink,
		.nselected = ExecCleanTargetListLength(view_read(definition->view)->targetList),
		.updates = plan->mode == OUTPUT_UPDATE && !plan->retracts,
		.weighted = plan->retracts};
}
