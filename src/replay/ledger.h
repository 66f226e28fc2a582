/* What each rule has decided, and of whom. */
#pragma once

#include "replay/simulation.h"

struct ledger;

/* Measuring clients' peaks takes a second table, and about as long again. */
struct ledger *ledger_new(const struct simulation *simulation, bool measures_peaks);
void ledger_free(struct ledger *ledger);

/* Takes in the simulation's last decision. */
void ledger_add(struct ledger *ledger, const struct log_entry *entry);

json_t *ledger_rules_json(const struct ledger *ledger);
/* The most refused, of all rules. */
json_t *ledger_clients_json(const struct ledger *ledger);
