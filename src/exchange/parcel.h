/*
 * Parcels: rows as bytes, for another process of the same server.
 */
#ifndef STREAMING_PARCEL_H
#define STREAMING_PARCEL_H

#include "nodes/bitmapset.h"

#include "vector/vector.h"

typedef struct ParcelType ParcelType;

/* Only the columns in "carried", counted from 0, travel. */
extern ParcelType *parcel_type_create(TupleDesc columns, const Bitmapset *carried);

/* These take the rows that are listed.  "parcel" is aligned. */
extern Size parcel_size(const ParcelType *type, const Rows *rows, const uint16 *selected, int count);
extern void parcel_write(const ParcelType *type, const Rows *rows, const uint16 *selected, int count, char *parcel);

/* Turns a parcel into rows where it lies, which can be done once.  They are valid until the next call. */
extern const Rows *parcel_open(ParcelType *type, char *parcel);

#endif
