/* The reverse proxy. */
#pragma once

#include "doors/door.h"

extern const struct door_type GATEWAY_DOOR;
