/*
 * A fast scan of some of a table's columns, in the order of its pages.
 */
#ifndef STREAMING_COLUMN_SCAN_H
#define STREAMING_COLUMN_SCAN_H

#include "storage/block.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "vector/vector.h"

typedef struct ColumnScan ColumnScan;

/* The snapshot is an MVCC one.  The attribute numbers are distinct, in any order. */
extern ColumnScan *column_scan_begin(Relation table, Snapshot snapshot, const AttrNumber *attnums, int ncolumns);

extern bool column_scan_can_seek(Relation table);

/* Starts again, to read just these pages, which the table must have. */
extern void column_scan_seek(ColumnScan *scan, BlockNumber first, BlockNumber count);

/* The next rows, or NULL.  They are valid until the next call, and unlike other vectors may be toasted. */
extern const Rows *column_scan_next(ColumnScan *scan);

/* The place in the table, in pages, of one of those rows; 0 unless the scan can seek. */
extern double column_scan_place(const ColumnScan *scan, int row);

extern void column_scan_end(ColumnScan *scan);

#endif
