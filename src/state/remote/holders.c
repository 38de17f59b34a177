/*
 * Which member of the crew holds each partition of the query's state.
 */
#include "postgres.h"

#include "state/remote/holders.h"

int state_holders = 1;
