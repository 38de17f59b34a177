/*
 * The tables that are captured, each with its change log.
 *
 * Lookups see all that has committed, whatever the isolation level, and take
 * no predicate lock: writers make them.
 */
#ifndef STREAMING_CATALOG_CAPTURE_H
#define STREAMING_CATALOG_CAPTURE_H

#include "nodes/pg_list.h"

typedef struct CapturedTable
{
	int32 capture;
	Oid relid;
	Oid change_log;
	Oid chunk_ids; /* a sequence */
	bool retracts; /* it logs updates and deletes too; a table has at most one capture of each kind */
} CapturedTable;

/* These return NULL if there is none. */
extern CapturedTable *captured_table_by_number(int32 capture);
extern CapturedTable *captured_table_by_relid(Oid relid, bool retracts);

/* Those of one table, and all of them, as CapturedTable pointers. */
extern List *captured_tables_of(Oid relid);
extern List *captured_tables(void);

extern void captured_table_insert(const CapturedTable *table);
extern void captured_table_delete(int32 capture);

#endif
