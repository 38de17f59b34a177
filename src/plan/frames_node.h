/*
 * Window functions (OVER) over rows that are final.
 */
#ifndef STREAMING_FRAMES_NODE_H
#define STREAMING_FRAMES_NODE_H

#include "operator/frames.h"
#include "plan/planner.h"

typedef struct FramesNode
{
	PlanNode node;
	FramesSpec spec; /* without calls, the node only holds rows until their partition closes */
	Query *query;	 /* if it has calls: the SELECT that gives its rows from the whole of its input */
} FramesNode;

/* frames_cut.c: for a query that reads one placeholder, and does not group. */
extern void cut_frames(Planner *planner, Query *query);

/* frames_node.c */
extern PlanNode *frames_node_create(PlanNode *input, const FramesSpec *spec, Query *query);

/* Its calls' kinds, frames and order as a text that holds no name or OID. */
extern char *frames_node_shape(const FramesNode *frames);

#endif
