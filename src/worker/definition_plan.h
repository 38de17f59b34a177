/*
 * From a query's stored definition to its plan and its sink.  Workers and the SQL
 * functions share this.
 */
#ifndef STREAMING_WORKER_DEFINITION_PLAN_H
#define STREAMING_WORKER_DEFINITION_PLAN_H

#include "catalog/definition.h"
#include "plan/plan.h"
#include "sink/command.h"

/*
 * Plans a stored query as the current user, in the current context.  Checks the
 * rights on its sources, and that its state still means the same.
 */
extern QueryPlan *definition_plan(const Definition *definition, List *sources, bool vectorize);

/* The same without those checks, only to be looked at. */
extern QueryPlan *definition_plan_unchecked(const Definition *definition, List *sources);

/* The same, with a screen whatever its options. */
extern QueryPlan *definition_plan_screened(const Definition *definition, List *sources, bool vectorize);

extern PlanRequest definition_plan_request(const Definition *definition, SourceSpec *specs, int nsources, bool vectorize);

/* The two halves of definition_plan(), for a caller that changes the request. */
extern PlanRequest definition_request_for_sources(const Definition *definition, List *sources, bool vectorize);
extern QueryPlan *definition_plan_as_requested(const Definition *definition, List *sources, PlanRequest request);

/* The columns of the sink to which the query's go. */
extern AttrNumber *definition_sink_attnums(const Definition *definition, int ncolumns);

/* For a query with option foreach_batch. */
extern SinkCommand definition_command(const Definition *definition, const QueryPlan *plan);

#endif
