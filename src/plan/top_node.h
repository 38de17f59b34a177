/*
 * The node for the first rows of each key, over input that only gains rows.
 */
#ifndef STREAMING_TOP_NODE_H
#define STREAMING_TOP_NODE_H

#include "operator/top.h"
#include "plan/planner.h"

/* Its rows are final if "is_final", which needs keys that close or top_starts_with_time(). */
extern PlanNode *top_node_create(Planner *planner, PlanNode *input, RankSpec rank, bool is_numbered, bool is_final);
extern const TopSpec *top_node_spec(const PlanNode *node);

/* Does the watermark close each key? */
extern bool top_keys_close(const PlanNode *input, const RankSpec *rank);

/* Does the order start with the earliest event time, so that the watermark settles a row's place? */
extern bool top_starts_with_time(const PlanNode *input, const RankSpec *rank);

#endif
