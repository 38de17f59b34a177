/*
 * Direct access to the extension's own tables, by their primary keys.
 *
 * It goes through the table access method, so it needs no plan and no right,
 * and fires no trigger or constraint but the unique indexes.
 */
#ifndef STREAMING_TABLE_H
#define STREAMING_TABLE_H

#include "access/genam.h"
#include "access/htup_details.h"
#include "utils/rel.h"
#include "utils/snapshot.h"

#define STREAMING_SCHEMA "streaming"

extern bool catalog_is_installed(void);

/* The extension's version in this database; NULL if it is not installed. */
extern const char *catalog_version(void);

/* The extension's schema, even if it was renamed; InvalidOid if there is none. */
extern Oid catalog_schema(void);

/* An object of ours, as SQL names it. */
extern char *catalog_qualified_name(const char *name);

/* The relation of this name in our schema, or InvalidOid. */
extern Oid catalog_relid(const char *name);

/* Opens one of our tables; close it with table_close(relation, NoLock). */
extern Relation catalog_open(const char *name, LOCKMODE lockmode);

/* Raises an error if the table has none yet. */
extern Oid catalog_primary_key(Relation relation);

/* The role that owns our tables. */
extern Oid catalog_owner(void);

/* "nulls" may be NULL.  None of the three advances the command counter. */
extern void catalog_insert(Relation relation, Datum *values, bool *nulls);
extern void catalog_update(Relation relation, HeapTuple old, Datum *values, bool *nulls, bool *replace);
extern void catalog_delete(Relation relation, HeapTuple tuple);

#define CATALOG_MAX_KEYS 8

/* Conditions on a table's columns, all of which are in its primary key, in its order. */
typedef struct CatalogKeys
{
	int count;
	ScanKeyData keys[CATALOG_MAX_KEYS];
} CatalogKeys;

/* Adds "column <strategy> value", for a column of type int4, int8, oid, regclass or text. */
extern void catalog_key(CatalogKeys *keys, Relation relation, AttrNumber column, StrategyNumber strategy, Datum value);

typedef struct CatalogScan
{
	Relation index;
	SysScanDesc scan;
	Snapshot snapshot;
	bool single; /* at most one row matches */
	bool done;
} CatalogScan;

/* Scans in key order.  A NULL snapshot means the latest. */
extern CatalogScan catalog_scan_begin(Relation relation, const CatalogKeys *keys, Snapshot snapshot);

/* The tuple is valid until the next call; NULL at the end. */
extern HeapTuple catalog_scan_next(CatalogScan *scan, ScanDirection direction);
extern void catalog_scan_end(CatalogScan *scan);

/*
 * For rows that "prefix" selects and an int8 column numbers, with no gap, up to
 * "last": a number below which there are none.  A scan from there passes over
 * few deleted rows, however many an old snapshot keeps.  A gap of more than
 * "span" may be taken for the start.
 */
extern int64 catalog_find_floor(Relation relation, const CatalogKeys *prefix, AttrNumber column, int64 last, int64 span,
								Snapshot snapshot);

/* Deletes the rows that match under the latest snapshot; returns how many. */
extern int64 catalog_delete_matching(Relation relation, const CatalogKeys *keys);

#endif
