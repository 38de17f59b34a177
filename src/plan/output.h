/*
 * Where a plan's rows end up.
 */
#ifndef STREAMING_OUTPUT_H
#define STREAMING_OUTPUT_H

#include "plan/planner.h"

/* Stands for the sink, which is opened after planning. */
typedef struct PlanOutput
{
	RowConsumer write;
	RowConsumer remove;
	RowConsumer to_sink_removals;
	RowConsumer *removals; /* leads from "remove" to that */
	Sink *sink;			   /* NULL in a partition worker */
	PlanStep *step;
} PlanOutput;

/* Closes the last fragment, and sets the plan's mode, sink and root. */
/* For a query that was cut with its mode open: must that be update mode? */
extern bool result_updates(const Planner *planner, Query *query);

extern void plan_output(Planner *planner, Query *query);

#endif
