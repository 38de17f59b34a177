/*
 * What DDL does to queries.
 */
#ifndef STREAMING_DDL_H
#define STREAMING_DDL_H

#include "nodes/nodes.h"

/* drop.c: clears the way if the statement, which is about to run, drops the extension. */
extern void drop_prepare_for_extension(const Node *statement);

#endif
