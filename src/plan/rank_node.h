/*
 * The node for a ranking.
 */
#ifndef STREAMING_RANK_NODE_H
#define STREAMING_RANK_NODE_H

#include "operator/rank.h"
#include "plan/planner.h"

/* The spec's columns are taken from the input. */
extern PlanNode *rank_node_create(PlanNode *input, RankSpec spec);
extern const RankSpec *rank_node_spec(const PlanNode *node);

extern char *rank_heading(const RankSpec *spec);
extern void fingerprint_add_rank(Fingerprint *fingerprint, const RankSpec *spec);

#endif
