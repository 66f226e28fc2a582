/* A segment's lock, which all processes share, and which a process that dies lets go of. */
#pragma once

#include "stores/file/layout.h"

/* Processes can share the locks only if their C libraries lay out a mutex in the same way. */
#ifdef __GLIBC__
#define OWN_LOCK_KIND (0x100 | sizeof(pthread_mutex_t))
#else
#define OWN_LOCK_KIND (0x200 | sizeof(pthread_mutex_t))
#endif

/* Only a process that has the file to itself may call this. */
void lg_file_reset_lock(struct file_segment *segment);

/* Repairs the segment if its last holder died. After an error, BUSY or DAMAGED, it is not locked.
 */
lg_status lg_file_lock(struct file_segment *segment);
void lg_file_unlock(struct file_segment *segment);
