/*
 * The marks by which PostgreSQL 16 and later tell which outer joins can turn a Var to NULL.
 */
#ifndef STREAMING_NULLING_H
#define STREAMING_NULLING_H

#include "plan/planner.h"

/* Removes them at every level. */
extern void forget_nulling_joins(const Planner *planner, Query *query);

/* A copy that has them, as PostgreSQL's planner requires. */
extern Query *with_nulling_joins(const Query *query);

#endif
