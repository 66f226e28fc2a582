/* The Redis protocol (RESP): CL.THROTTLE, the LG commands, and those that set up a connection. */
#pragma once

#include "doors/common/door.h"

extern const struct door_type RESP_DOOR;
