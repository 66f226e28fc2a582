#pragma once

/* How many cores this process can keep busy, given its affinity and its cgroups' quotas. */
unsigned usable_cores(void);

/* The tightest quota in whole cores, or UINT_MAX. `membership` reads like /proc/self/cgroup. */
unsigned cgroup_cores(const char *mount, const char *membership);
