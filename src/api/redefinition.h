/*
 * Maintained queries whose result DDL has changed.
 */
#ifndef STREAMING_API_REDEFINITION_H
#define STREAMING_API_REDEFINITION_H

#include "nodes/pg_list.h"

/* Gives up those that rest on the row types of these relations, which have just lost attributes to a CASCADE. */
extern void redefinition_follow_cascade(List *relids);

#endif
