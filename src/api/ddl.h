/*
 * What DDL does to queries.
 */
#ifndef STREAMING_DDL_H
#define STREAMING_DDL_H

#include "nodes/parsenodes.h"

#include "catalog/definition.h"

/* drop.c: clears the way if the statement, which is about to run, drops the extension. */
extern void drop_prepare_for_extension(const Node *statement);

/* ddl.c: the queries that have the row type of one of these relations in their keys. */
extern List *queries_keyed_by(List *relids);

/* sink_guard.c: before the statement runs, and after the command has. */
extern void sink_guard_drop_index(const DropStmt *statement);
extern void sink_guard_command(const Definition *query, const AlterTableCmd *command);

#endif
