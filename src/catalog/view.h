/*
 * Definitions are stored as views in our schema, so that PostgreSQL tracks
 * their dependencies, follows renames, and dumps and upgrades them.
 */
#ifndef STREAMING_VIEW_H
#define STREAMING_VIEW_H

#include "nodes/parsenodes.h"

/*
 * Stores a SELECT from the parser, whose columns have distinct names, as a view
 * that the current user owns and that depends on the extension.
 */
extern Oid view_create(const char *name, Query *query);

/* A copy of the view's SELECT, in the current context.  Locks the view. */
extern Query *view_read(Oid view);

/* Takes from a new relation of ours what ALTER DEFAULT PRIVILEGES has granted on it. */
extern void relation_revoke_all(Oid relid);

/* Drops a relation of ours whoever owns it, if it is still there. */
extern void relation_drop_if_exists(Oid relid);

/* With its schema, and quoted for SQL. */
extern char *relation_qualified_name(Oid relid);

#endif
