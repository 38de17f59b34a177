/*
 * Kernels for the equality of text, under collations where it is that of bytes.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "vector/kernel.h"

static bool
compares_bytes(List *args, Oid collation)
{
	return OidIsValid(collation) && get_collation_isdeterministic(collation);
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
		Pointer a = DatumGetPointer(left[row]);
		Pointer b = DatumGetPointer(right[row]);

		out[row] = (memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0) == if_equal;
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

const Kernel text_kernels[] = {
	{F_TEXTEQ, equal_texts, KERNEL_SPARSE | KERNEL_EQUAL, compares_bytes},
	{F_TEXTNE, unequal_texts, KERNEL_SPARSE | KERNEL_UNEQUAL, compares_bytes},
	{0}};
