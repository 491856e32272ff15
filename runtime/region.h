/*
 * Registered buffers. A registration has the same slot and serial number on every rank. Ranks
 * deregister alone, so each signature carries a hash of the rank's live serials, and a call is
 * zero-copy only while those are equal: every rank then has every named buffer mapped.
 */
#ifndef CF_RUNTIME_REGION_H
#define CF_RUNTIME_REGION_H

#include "runtime/communicator.h"

/* The buffer's place for a signature, and the serial of the region that it names. */
uint64_t cf_regions_place(const cf_comm *comm, const cf_buffer *buffer, uint64_t *serial);

void cf_regions_free(cf_comm *comm);

#endif
