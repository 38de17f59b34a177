/*
 * Plans have no exchanges, so one process reads all of a batch.
 */
#include "postgres.h"

#include "plan/sharing.h"
#include "plan/steps.h"

bool
plan_can_be_shared(const QueryPlan *plan)
{
	return false;
}

SourceStats *
plan_read_sources(QueryPlan *plan, const BatchInput *input)
{
	SourceStats *stats = palloc0(sizeof(SourceStats) * list_length(input->sources));

	for (int i = 0; i < list_length(input->sources); i++)
	{
		Source *source = list_nth(input->sources, i);

		plan_enter_source(plan, i);
		source->methods->read(source, input->starts[i], input->ends[i], plan->source_inputs[i], &stats[i]);
	}
	return stats;
}
