/*
 * CRC-32C, as the server computes it, but faster on long inputs.
 */
#ifndef STREAMING_CHECKSUM_H
#define STREAMING_CHECKSUM_H

#include "port/pg_crc32c.h"

/* Stands in for COMP_CRC32C(), between INIT_CRC32C() and FIN_CRC32C(). */
extern pg_crc32c checksum_add(pg_crc32c checksum, const void *data, Size size);

#endif
