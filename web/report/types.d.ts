// The JSON that src/replay puts in the page.

interface ReportedRule {
  name: string; limit: string; key: string; shadow: boolean; left_out: string | null;
  requests: number; allowed: number; refused: number; overruled: number; invalid: number;
  clients: number; refused_clients: number; most_refused: { key: string }[];
  delays?: { requests: number; mean_ms: number; longest_ms: number };
  suggested?: { evidence: string[] };
}

/** The outcome of a replay in which a rule had this count. */
interface TriedLimit {
  count: number; line: string; refused: number; refused_clients: number;
  all_refused: number; all_shadow_refused: number; is_approximate: boolean; rows: string;
}

interface RuleDetails {
  count: number; period: string; currency: string; has_burst: boolean; is_unlimited: boolean;
  peaks: { up_to: number; clients: number }[];
  limits: TriedLimit[];
}

interface Rejection {
  status: number; message: string; rule: string | null; requests: number; client_count: number; rows: string;
}

interface ChangedClients { requests: number; client_count: number; rows: string }

interface RefusalChanges {
  refused_before: number; refused: number; unlisted?: number;
  first_time: ChangedClients; more_often: ChangedClients; freed: ChangedClients;
  with_shadow?: RefusalChanges;
}

interface TrafficStep { time: string; allowed: number; refused: number; shadow_refused: number; invalid: number }

interface ReplayReport {
  requests: number; allowed: number; refused: number; shadow_refused: number; invalid: number;
  first: string; last: string;
  rules: ReportedRule[];
  warnings: string[];
  skipped_lines: number;
  skipped: { file: string; line: number; problem: string; text: string }[];
  timeline: { step_ms: number; steps: TrafficStep[] };
  /** Only `suggest` has it. */
  policy?: string;
  page: {
    logs: string[]; policy?: string; old_policy?: string; bare_policy?: string; max_rows: number;
    rules: RuleDetails[]; rejections: Rejection[]; against?: RefusalChanges;
  };
}

/** Times are in Unix seconds. `requests` and `peak` are 0 where they are unknown. */
interface ClientRow { key: string; refused: number; before: number; first: number; last: number; requests: number; peak: number }

interface ClientColumn {
  title: string;
  value(row: ClientRow): number;
  text?(row: ClientRow): string;
  /** A phone has no room for it. */
  isOptional?: boolean;
}
