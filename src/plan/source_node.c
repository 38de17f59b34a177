/*
 * The node for one reference to a source.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "catalog/view.h"
#include "plan/planner.h"

/* Gives a source's rows to each of its references. */
typedef struct Tee
{
	RowConsumer input;
	List *outputs;
} Tee;

static void
tee_push(RowConsumer *self, const Rows *rows)
{
	ListCell *cell;

	foreach(cell, ((Tee *) self)->outputs)
		rows_push(lfirst(cell), rows);
}

void
connect_sources(Planner *planner)
{
	for (int i = 0; i < planner->request->nsources; i++)
	{
		Tee *tee = palloc(sizeof(Tee));

		*tee = (Tee){.input.push = tee_push, .outputs = planner->source_consumers[i]};
		planner->source_steps[i] = step_create(planner, psprintf("Source %d", i));
		planner->plan->source_inputs[i] = meter_source_input(&planner->source_steps[i]->meter, &tee->input);
	}
}

/* The first event time that a source has, or NULL. */
const char *
event_time_text(const Planner *planner)
{
	ListCell *cell;

	foreach(cell, planner->nodes)
	{
		const PlanNode *node = lfirst(cell);
		Expr *time = node->kind == NODE_SOURCE ? planner->request->sources[((const SourceNode *) node)->index].event_time : NULL;

		if (time != NULL)
			return expr_text((Node *) time, column_names(node->columns));
	}
	return NULL;
}

/* How to make an aggregate's groups close, as a part of a hint. */
const char *
window_advice(const Planner *planner)
{
	const char *time = event_time_text(planner);

	if (time == NULL)
		return "give the source an event_time and a delay, and group by a window of that time";
	return psprintf("group by window_start of streaming.tumble(), hop() or session() over exactly the source's event_time, %s", time);
}

static void
source_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	int index = ((SourceNode *) node)->index;
	const SourceSpec *spec = &planner->request->sources[index];

	planner->source_consumers[index] = lappend(planner->source_consumers[index], output);
	node_add_line(node, "Source %s%s", relation_qualified_name(spec->relid), spec->retracts ? ", with its updates and deletes" : "");
	if (spec->event_time == NULL || planner->maintains)
		return;
	node_add_line(node, "Watermark: greatest %s - '%s'", expr_text((Node *) spec->event_time, column_names(node->columns)),
				  DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(spec->delay))));
	if (!IsA(spec->event_time, Var))
		node_add_obstacles(node, expr_obstacles(planner, vector_expr_compile(expression_planner(spec->event_time), true)));
}

static void
source_fingerprint(const PlanNode *node, Fingerprint *fingerprint)
{
	fingerprint_add(fingerprint, "source %d", ((const SourceNode *) node)->index);
}

static const PlanNodeMethods source_methods = {source_build, source_fingerprint};

PlanNode *
source_node_create(Planner *planner, int index)
{
	Relation table = table_open(planner->request->sources[index].relid, AccessShareLock);
	PlanNode *node = node_create(sizeof(SourceNode), NODE_SOURCE, &source_methods, CreateTupleDescCopy(RelationGetDescr(table)), NIL);

	table_close(table, NoLock);
	((SourceNode *) node)->index = index;
	node->weighted = planner->maintains;
	node->only_inserts = !planner->request->sources[index].retracts;
	return node;
}
