/*
 * Writing the WAL of a large transaction on another core.
 */
#ifndef STREAMING_WAL_H
#define STREAMING_WAL_H

/*
 * Now and then asks the WAL writer to flush what this transaction has logged.
 * Otherwise we would write it ourselves, when the buffers fill and at commit.
 */
extern void wal_write_behind(void);

#endif
