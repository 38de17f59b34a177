/*
 * Kernels for text, under collations where its equality is that of bytes, and for
 * the equality of character(n) and uuid.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#include "vector/characters.h"
#include "vector/kernel.h"

const void *
kernel_needs_bytewise(List *args, Oid collation)
{
	return prepared_if(OidIsValid(collation) && get_collation_isdeterministic(collation));
}

static bool
converts(PGFunction function, Oid collation, const char *from, const char *to)
{
	return strcmp(TextDatumGetCString(DirectFunctionCall1Coll(function, collation, CStringGetTextDatum(from))), to) == 0;
}

/* Turkish and its kin have an "i" of their own. */
const void *
kernel_needs_ascii_case(List *args, Oid collation)
{
	const char *small = "abcdefghijklmnopqrstuvwxyz";
	const char *capital = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

	return prepared_if(OidIsValid(collation) && converts(lower, collation, capital, small) && converts(upper, collation, small, capital));
}

/* Lengths settle most rows, so they get a pass of their own that does not branch on them. */
static pg_attribute_always_inline void
compare_texts(const KernelCall *call, bool if_equal)
{
	const Datum *left = call->left;
	const Datum *right = call->right;
	Selection selection = call->selection;
	Datum *out = call->out;
	uint16 candidates[VECTOR_ROWS];
	int count = 0;

	for (int i = 0; i < selection.count; i++)
	{
		uint16 row = selection.rows[i];

		out[row] = BoolGetDatum(!if_equal);
		candidates[count] = row;
		count += VARSIZE_ANY_EXHDR(DatumGetPointer(left[row])) == VARSIZE_ANY_EXHDR(DatumGetPointer(right[row]));
	}
	for (int i = 0; i < count; i++)
	{
		/* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the count grows by one at most. */
		uint16 row = candidates[i];

		out[row] = same_bytes(varlena_bytes(left[row]).data, varlena_bytes(right[row])) == if_equal;
	}
}

static bool
equal_texts(const KernelCall *call)
{
	compare_texts(call, true);
	return false;
}

static bool
unequal_texts(const KernelCall *call)
{
	compare_texts(call, false);
	return false;
}

static inline Bytes
without_padding(Datum value)
{
	Bytes text = varlena_bytes(value);

	while (text.length > 0 && text.data[text.length - 1] == ' ')
		text.length--;
	return text;
}

ROW_KERNEL(compare_padded)
{
	call->out[row] = order_holds(call, !bytes_equal(without_padding(call->left[row]), without_padding(call->right[row])));
	return true;
}

ROW_KERNEL(compare_uuids)
{
	call->out[row] = order_holds(call, memcmp(DatumGetPointer(call->left[row]), DatumGetPointer(call->right[row]), UUID_LEN) != 0);
	return true;
}

ROW_KERNEL(starts_with)
{
	Bytes text = varlena_bytes(call->left[row]);
	Bytes prefix = varlena_bytes(call->right[row]);

	call->out[row] = text.length >= prefix.length && memcmp(text.data, prefix.data, prefix.length) == 0;
	return true;
}

ROW_KERNEL(count_characters)
{
	Bytes text = varlena_bytes(call->left[row]);

	call->out[row] = Int32GetDatum(text.length);
	return bytes_are_ascii(text);
}

/* The variant is the first letter of the case that changes. */
SLOT_KERNEL(change_case)
{
	Bytes text = varlena_bytes(call->left[row]);

	if (!bytes_are_ascii(text))
		return false;
	ascii_change_case(varlena_result(call, row, slot, text.length), text, (char) call->variant);
	return true;
}

const Kernel text_kernels[] = {
	{F_TEXTEQ, equal_texts, KERNEL_SPARSE | KERNEL_EQUAL, 0, kernel_needs_bytewise},
	{F_TEXTNE, unequal_texts, KERNEL_SPARSE | KERNEL_UNEQUAL, 0, kernel_needs_bytewise},
	{F_BPCHAREQ, compare_padded, KERNEL_SPARSE, IF_EQUAL, kernel_needs_bytewise},
	{F_BPCHARNE, compare_padded, KERNEL_SPARSE, IF_GREATER, kernel_needs_bytewise},
	{F_UUID_EQ, compare_uuids, KERNEL_SPARSE, IF_EQUAL},
	{F_UUID_NE, compare_uuids, KERNEL_SPARSE, IF_GREATER},
	{F_STARTS_WITH, starts_with, KERNEL_SPARSE, 0, kernel_needs_bytewise},
	{F_LENGTH_TEXT, count_characters, KERNEL_SPARSE},
	{F_CHAR_LENGTH_TEXT, count_characters, KERNEL_SPARSE},
	{F_CHARACTER_LENGTH_TEXT, count_characters, KERNEL_SPARSE},
	{F_LOWER_TEXT, change_case, KERNEL_SPARSE, 'A', kernel_needs_ascii_case},
	{F_UPPER_TEXT, change_case, KERNEL_SPARSE, 'a', kernel_needs_ascii_case},
	{0}};
