/*
 * The envelope of a stored piece, which shows whether it is whole and in its
 * place.
 */
#ifndef STREAMING_PIECE_H
#define STREAMING_PIECE_H

#include "catalog/state_pieces.h"
#include "vector/record.h"

/* Covers this envelope, the encoding of changes and the layout of records. */
#define STATE_FORMAT 1

/* An estimate of the work of writing or replaying entries. */
typedef struct Weight
{
	int64 entries;
	int64 bytes;
} Weight;

typedef struct VersionSummary
{
	uint64 token; /* of its mark */
	int64 base;	  /* replaying from this version, into an empty store, gives it */
	Weight log;	  /* of that replay */
	Weight state; /* the number of entries is exact */
} VersionSummary;

typedef struct PieceHeader
{
	int32 varlena_header;
	uint32 checksum; /* of the rest of the piece, and of its key in the table */
	uint16 format;
	uint16 is_last;			/* of its delta or snapshot */
	uint32 reserved;		/* zero */
	VersionSummary summary; /* zeroes but in the last piece */
} PieceHeader;

/* Fills in the header with which "piece" starts, which makes it a bytea.  Only a version's last has a summary. */
extern void piece_seal(const PieceOwner *owner, PieceId id, char *piece, Size size, const VersionSummary *summary);

/* Verifies a piece, and returns its changes, in the current context. */
extern Bytes piece_read(const PieceOwner *owner, PieceId id, Datum data, PieceHeader *header);

/* False if the piece is not the last of its version, or piece_read() would refuse it. */
extern bool piece_read_summary(const PieceOwner *owner, PieceId id, Datum data, VersionSummary *summary);

/* Raises ERRCODE_DATA_CORRUPTED.  "fault" completes a sentence about the piece. */
extern void piece_report(const PieceOwner *owner, PieceId id, const char *fault);

#endif
