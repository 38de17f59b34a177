/*
 * Seals and verifies stored pieces.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/builtins.h"

#include "runtime/checksum.h"
#include "runtime/compat.h"
#include "runtime/damage.h"
#include "runtime/stored_format.h"
#include "state/journal/piece.h"

/* The query's number is left out, so that state can be given to another. */
static uint32
checksum(const PieceOwner *owner, PieceId id, const char *piece, Size size)
{
	int64 key[] = {owner->operator_id, owner->partition, id.version, id.kind, id.number};
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, key, sizeof(key));
	COMP_CRC32C(crc, VARDATA(owner->store), VARSIZE(owner->store) - VARHDRSZ);
	crc = checksum_add(crc, piece + offsetof(PieceHeader, format), size - offsetof(PieceHeader, format));
	FIN_CRC32C(crc);
	return crc;
}

void
piece_seal(const PieceOwner *owner, PieceId id, char *piece, Size size, const VersionSummary *summary)
{
	PieceHeader *header = (PieceHeader *) piece;

	*header = (PieceHeader){.format = STATE_FORMAT, .is_last = summary != NULL};
	if (summary != NULL)
		header->summary = *summary;
	header->checksum = checksum(owner, id, piece, size);
	SET_VARSIZE(piece, size);
}

void
piece_report(const PieceOwner *owner, PieceId id, const char *fault)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("state store \"%s\" of operator %d is damaged", text_to_cstring(owner->store), owner->operator_id),
			 errdetail("Piece %d of the %s for version %lld %s.",
					   id.number, id.kind == PIECE_SNAPSHOT ? "snapshot" : "delta", (long long) id.version, fault),
			 errhint_damage()));
}

/* Returns what is wrong with the piece, or NULL. */
static const char *
read_header(const PieceOwner *owner, PieceId id, const char *piece, PieceHeader *header)
{
	if (VARSIZE(piece) < sizeof(PieceHeader))
		return "is too short";
	memcpy(header, piece, sizeof(PieceHeader));
	return header->checksum == checksum(owner, id, piece, VARSIZE(piece)) ? NULL : "fails its checksum";
}

bool
piece_read_summary(const PieceOwner *owner, PieceId id, Datum data, VersionSummary *summary)
{
	char *piece = (char *) PG_DETOAST_DATUM(data);
	PieceHeader header;
	bool found = read_header(owner, id, piece, &header) == NULL && header.format == STATE_FORMAT && header.is_last;

	if (found)
		*summary = header.summary;
	if (piece != DatumGetPointer(data))
		pfree(piece);
	return found;
}

Bytes
piece_read(const PieceOwner *owner, PieceId id, Datum data, PieceHeader *header)
{
	const char *piece = (const char *) PG_DETOAST_DATUM(data);
	const char *fault = read_header(owner, id, piece, header);

	if (fault != NULL)
		piece_report(owner, id, fault);
	stored_format_check("a piece of state", header->format, STATE_FORMAT);
	return (Bytes){piece + sizeof(PieceHeader), VARSIZE(piece) - sizeof(PieceHeader)};
}
