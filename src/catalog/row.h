/*
 * Reading and writing the rows of tables whose key starts with a query number.
 */
#ifndef STREAMING_ROW_H
#define STREAMING_ROW_H

#include "catalog/table.h"

/* The key that selects a query's rows. */
extern CatalogKeys row_keys(Relation relation, int32 query);

/*
 * Deforms a copy of the query's first or last row, by "direction"; returns
 * false if it has none.  A NULL snapshot means the latest.
 */
extern bool row_fetch(const char *table, int32 query, ScanDirection direction, Snapshot snapshot,
					  Datum *values, bool *nulls);

/*
 * Starts a scan of the query's rows in a table whose second key column, an
 * int8, numbers them with no gap.  "span" is as for catalog_find_floor().
 */
extern CatalogScan rows_scan_numbered(Relation relation, int32 query, int64 span, Snapshot snapshot);

extern void row_insert(const char *table, Datum *values, bool *nulls);

/* Inserts or replaces the one row of the query in values[0]. */
extern void row_store(const char *table, Datum *values, bool *nulls);

extern void rows_delete(const char *table, int32 query);

/* Deletes the query's rows whose second key column, an int8, is in [from, to). */
extern void rows_delete_range(const char *table, int32 query, int64 from, int64 to);

/* One-dimensional arrays without NULLs.  "type" is int8, float8 or timestamp. */
extern Datum array_of_words(const void *words, int count, Oid type);
extern Datum array_of_strings(const char *const *strings, int count);

/* These raise ERRCODE_DATA_CORRUPTED unless the array has "count" elements. */
extern int64 *array_get_words(Datum array, int count);
extern char **array_get_strings(Datum array, int count);

#endif
