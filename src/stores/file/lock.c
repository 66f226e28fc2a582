#include "stores/file/lock.h"

#include <errno.h>

#include "stores/file/repair.h"
#include "stores/file/slots.h"
#include "stores/memory/clock.h"

/*
 * A lock is held for microseconds, so only a stopped process keeps one this long. The wait is made
 * in steps, because a waiter that is killed just as it is woken leaves the others asleep.
 */
#define LOCK_WAIT_STEP_US (10 * LG_MILLISECOND)
#define LOCK_WAIT_STEPS 200

void lg_file_reset_lock(struct file_segment *segment) {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&segment->lock.mutex, &attributes);
    pthread_mutexattr_destroy(&attributes);
}

/* `result` is that of the first try. */
static __attribute__((noinline, cold)) lg_status finish_locking(struct file_segment *segment,
                                                                int result) {
    pthread_mutex_t *mutex = &segment->lock.mutex;
    for (int step = 0; result == EBUSY || result == ETIMEDOUT; step++) {
        if (step == LOCK_WAIT_STEPS)
            return LG_ERROR_BUSY;
        struct timespec until = timespec_of(clock_read_us(CLOCK_REALTIME) + LOCK_WAIT_STEP_US);
        result = pthread_mutex_timedlock(mutex, &until);
    }
    if (result == EOWNERDEAD)
        pthread_mutex_consistent(mutex);
    else if (result != 0)
        return LG_ERROR_DAMAGED;
    if (!segment->is_changing)
        return LG_OK;
    if (!lg_file_segment_is_sound(segment, true)) {
        pthread_mutex_unlock(mutex);
        return LG_ERROR_DAMAGED;
    }
    segment->repairs++;
    lg_file_repair(segment);
    return LG_OK;
}

lg_status lg_file_lock(struct file_segment *segment) {
    /* The C library may abort on a mutex that has been overwritten. */
    if (segment->mark != SEGMENT_MARK)
        return LG_ERROR_DAMAGED;
    int result = pthread_mutex_trylock(&segment->lock.mutex);
    lg_status status =
        result == 0 && !segment->is_changing ? LG_OK : finish_locking(segment, result);
    if (status == LG_OK)
        segment->is_changing = 1;
    keep_write_order();
    return status;
}

void lg_file_unlock(struct file_segment *segment) {
    keep_write_order();
    segment->is_changing = 0;
    pthread_mutex_unlock(&segment->lock.mutex);
}
