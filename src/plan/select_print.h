/*
 * The part of a maintained query's fingerprint that covers its whole SELECT.
 */
#ifndef STREAMING_SELECT_PRINT_H
#define STREAMING_SELECT_PRINT_H

#include "plan/planner.h"

/* "sources" are the opened Source pointers. */
extern void fingerprint_add_select(Fingerprint *fingerprint, const Planner *planner, List *sources);

#endif
