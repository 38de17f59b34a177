/*
 * Asking what DDL means for a query, from the session that runs the DDL.
 */
#ifndef STREAMING_PLAN_CHECK_H
#define STREAMING_PLAN_CHECK_H

#include "catalog/definition.h"
#include "plan/plan.h"

/* Looks at a query's plan; returns the hint for a refusal, or NULL. */
typedef char *(*PlanCheck)(const Definition *query, const QueryPlan *plan, const void *argument);

/*
 * Plans as the owner, and keeps none of the locks.  A query that has no plan
 * anyway does not stand in the way, and its error is not for the caller's eyes.
 */
extern char *check_plan(const Definition *query, PlanCheck check, const void *argument);

#endif
