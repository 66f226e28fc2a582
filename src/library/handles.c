#include "library/handles.h"

#include <string.h>

lg_status lg_struct_read(void *ours, size_t our_size, size_t first_size, const void *theirs,
                         size_t their_size) {
    if (!struct_size_is_valid(their_size, first_size))
        return LG_ERROR_SIZE;
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i] != 0)
            return LG_ERROR_SIZE;
    memset(ours, 0, our_size);
    memcpy(ours, theirs, our_size < their_size ? our_size : their_size);
    return LG_OK;
}

void lg_struct_write(void *theirs, size_t their_size, const void *ours, size_t our_size) {
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, our_size < their_size ? our_size : their_size);
    memcpy(theirs, &their_size, sizeof their_size);
}
