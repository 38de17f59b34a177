/*
 * Keeping statements out of the extension's own tables.
 */
#ifndef STREAMING_PRIVACY_H
#define STREAMING_PRIVACY_H

/* Is it a table of the install script, or a change log? */
extern bool catalog_is_internal_table(Oid relid);

extern void privacy_install_hook(void);

#endif
