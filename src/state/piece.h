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

typedef struct PieceHeader
{
	int32 varlena_header;
	uint32 checksum; /* of the rest of the piece, and of its key in the table */
	uint16 format;
	uint16 is_last;	 /* of its delta or snapshot */
	uint32 reserved; /* zero */
	int64 entries;	 /* in the store at this version; set in the last piece */
} PieceHeader;

/* Fills in the header with which "piece" starts, and inserts it. */
extern void piece_write(const PieceOwner *owner, PieceId id, char *piece, Size size, bool is_last, int64 entries);

/* Verifies a piece, and returns its changes, in the current context. */
extern Bytes piece_read(const PieceOwner *owner, PieceId id, Datum data, PieceHeader *header);

/* Raises ERRCODE_DATA_CORRUPTED.  "fault" completes a sentence about the piece. */
extern void piece_report(const PieceOwner *owner, PieceId id, const char *fault);

#endif
