/*
 * The steps of alter_query.  They run as the query's owner, once its worker has gone.
 */
#ifndef STREAMING_ALTER_H
#define STREAMING_ALTER_H

#include "api/create.h"
#include "plan/heritage.h"

/* Where a query's options put its state. */
typedef struct StateHome
{
	const KnownProvider *provider;
	int partitions;
} StateHome;

extern StateHome state_home_of(const Definition *definition);

typedef struct Alteration
{
	Definition *definition;
	Oid caller;
	StateHome old_home;
	Query *query;	   /* NULL to keep the SELECT */
	SourceSpec *specs; /* NULL to keep the sources */
	int nsources;
	OutputMode mode;   /* OUTPUT_DEFAULT if none is given */
	bool sets_rejects; /* is that option given, or removed? */
	RangeVar *rejects;
	bool may_retract; /* could its plan take rows back, by its mode and its old options? */
} Alteration;

static inline bool
alteration_redefines(const Alteration *alteration)
{
	return alteration->query != NULL || alteration->specs != NULL;
}

static inline int
count_retracting(const SourceSpec *specs, int count)
{
	int retracting = 0;

	for (int i = 0; i < count; i++)
		retracting += specs[i].retracts;
	return retracting;
}

/* alter_reset.c */
extern void reset_query(Alteration *alteration);

/* alter_select.c.  The first is for when there is no reset. */
extern void redefine_query(const Alteration *alteration);
extern void replace_select(Definition *definition, Query *query);
extern QueryPlan *present_plan(const Definition *definition);
extern QueryPlan *plan_anew(Definition *definition, const PlanRequest *request);

/*
 * alter_sink.c: fits the sink table and the definition's sink_view to a new plan,
 * and stores the definition.  "before" is NULL at a reset, when the table is empty.
 */
extern void sink_follow_plan(Definition *definition, const QueryPlan *before, const QueryPlan *after);

/*
 * alter_state.c: takes the committed state to the definition's home, in the
 * form that "after" reads.  "heritage" is NULL if the plans are one.
 */
extern void state_follow_plan(Definition *definition, StateHome from, const QueryPlan *before, const QueryPlan *after, const Heritage *heritage);

#endif
