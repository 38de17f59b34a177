/*
 * Running a plan in all members of a crew.  docs/design/exchanges.md has the design.
 */
#ifndef STREAMING_SHARING_H
#define STREAMING_SHARING_H

#include "plan/plan.h"

/* Can the crew run its batches? */
extern bool plan_can_be_shared(const QueryPlan *plan);

/* The rows of a batch: for each of the Source pointers, two offsets. */
typedef struct BatchInput
{
	List *sources;
	const SourceOffset *starts;
	const SourceOffset *ends;
} BatchInput;

/* For the leader, before it calls the workers to a batch.  They give plan_begin_batch() no sink. */
extern void plan_post_batch(const QueryPlan *plan, const BatchInput *input);

/* Reads the batch, or if the crew shares it, this member's part.  Returns what was read here of each source. */
extern SourceStats *plan_read_sources(QueryPlan *plan, const BatchInput *input);

#endif
