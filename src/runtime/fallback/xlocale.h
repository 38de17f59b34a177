/*
 * Found only where the C library has no such header, but the one that the
 * server was configured with had.  It has since been merged into this one.
 */
#include <locale.h>
