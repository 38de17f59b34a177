/*
 * Planning custom state: a GROUP BY whose aggregates are streaming.new_rows().
 */
#ifndef STREAMING_CUSTOM_NODE_H
#define STREAMING_CUSTOM_NODE_H

#include "operator/custom/custom.h"
#include "plan/planner.h"

/* custom_call.c: does an expression hold a streaming.new_rows() of its own SELECT? */
extern bool takes_new_rows(Node *expr);
extern bool is_new_rows(const Node *node);
extern bool keeps_custom_state(const Query *query);

/* Is it streaming.state(), or another function that tells of the current call? */
extern bool is_call_reader(const Node *node);

/* Refuses custom state, and its functions, wherever they have no meaning.  For the whole normalized SELECT. */
extern void check_custom_state(const Planner *planner, Query *query);

/* The call of the user's function in such a query.  Fills in what the spec says of its result. */
extern FuncExpr *find_custom_call(const Planner *planner, Query *query, CustomSpec *spec);

/* custom_cut.c */
extern void cut_custom_state(Planner *planner, Query *query);

/* custom_node.c */
extern PlanNode *custom_node_create(const CustomSpec *spec, PlanNode *input);
extern const CustomSpec *custom_node_spec(const PlanNode *node);

/* In update mode, custom state that no other operator reads replaces its keys' rows in the sink.  For the query that cutting leaves. */
extern void update_by_custom_keys(const Planner *planner, Query *query);

#endif
