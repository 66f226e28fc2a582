// The answers of the admin routes, and what the dashboard's modules pass to each other.

interface Status {
  name: string; version: string; policy_digest: string; fleet: boolean;
  uptime_ms: number; paused_ms: number; shadow: boolean; reload_failed: boolean;
  store: { kind: string; up: boolean; on_failure: "local" | "open" | "closed"; tracked_keys: number;
           memory_bytes: number; memory_limit_bytes: number };
  records?: { up: boolean; full: boolean };
}

interface Answer { warning?: string; hint?: string }
interface InUnit { currency?: string; unit?: string }

interface NodeSummary {
  name: string; version: string; policy_digest: string; uptime_ms: number; age_ms: number;
  allowed_per_second: number; refused_per_second: number; unavailable_per_second: number;
  silent: boolean; this_node: boolean; store_up: boolean; reload_failed: boolean; paused_ms: number;
}
interface Nodes extends Answer { nodes: NodeSummary[]; warnings: string[] }

interface Second {
  allowed: number; refused: number; shadow_refused: number; unavailable: number; denied: number;
  median_ns: number; p99_ns: number; store_p99_ns: number; store_errors: number; store_up: boolean;
}
interface Traffic extends Answer { history: Second[] }

interface ListedClient extends InUnit {
  rule: string; key: string; banned_ms: number; refused: number; allowed: number; refusal_rate: number;
  cost: number; used: number; limit: number; reset_after_ms: number;
}
interface Top extends Answer {
  clients: ListedClient[]; shadow_clients: ListedClient[]; total: number; shadow_total: number;
  estimated: boolean; partial: boolean;
}

interface Ban { rule: string; key: string; banned_ms: number; reason?: string; by?: string; node?: string; checked: boolean }
interface Bans extends Answer { bans: Ban[]; total: number; skipped: number; unlisted: number; next?: string }

interface Rule {
  name: string; limit: string | null; key: string | null; algorithm: string; shadow: boolean;
  allowed: number; refused: number; shadow_refused: number; slots_in_use?: number;
}
interface Rules extends Answer { rules: Rule[]; total: number; next?: string }

interface PoolStep { capacity: number | null; in_use: number; waiting: number; turned_away: number; waits: number; waited_us: number }
interface Pool {
  name: string; has_queue: boolean; automatic: boolean; capacity: number | null; in_use: number; waiting: number;
  history: PoolStep[]; servers: { name: string; up: number; down: number }[]; clients: { key: string; share: number }[];
}
interface Pools extends Answer { pools: Pool[]; total: number; step_ms: number }

interface Change { id: string; time_ms: number; kind: string; node?: string; rule?: string; key?: string; detail?: string; by?: string }
interface Changes extends Answer { changes: Change[]; total: number }

interface Counter extends InUnit, Answer {
  rule: string; key: string; description?: string; plan?: string; customer?: string;
  allowed: boolean; shadow: boolean; unlimited: boolean; global: boolean; takes_grants: boolean; this_node_only: boolean;
  limit: number; remaining: number; used: number; granted?: number; refused: number;
  retry_after_ms: number | null; reset_after_ms: number; banned_ms: number; reason?: string; by?: string;
  changed?: boolean; exempt?: boolean;
}
interface Found extends Answer {
  rules: Counter[]; link?: string; customer?: string; denied?: boolean; exempt?: boolean;
  request?: { rule: string; key: string; time_ms: number; node: string };
}
interface UsageRow extends InUnit { day: string; rule: string; requests: number; refused: number; cost: number }
interface Usage { usage: UsageRow[]; incomplete?: boolean }

type Query = Record<string, string | undefined>;
interface Route { view: string; parameters: Query }
type Content = Node | string | false | 0 | null | undefined | Content[];

interface ViewContext {
  parameters: Query;
  status: Status;
  /** The query that asks a route about the chosen node, or about the fleet. */
  scope: Query;
  /** The same in words, such as "on all nodes". */
  where: string;
}
interface View { title: string; draw(context: ViewContext): Promise<Content> }

/** The part of Chart.js that the dashboard and the report use. */
declare class Chart {
  static defaults: { color: string; font: { size: number } };
  constructor(canvas: HTMLCanvasElement, configuration: object);
  data: { labels?: string[]; datasets: { label: string; data: unknown[] }[] };
  update(): void;
  destroy(): void;
}
