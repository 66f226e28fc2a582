/// <reference types="node" />
import type {IncomingMessage, ServerResponse} from 'node:http';

/** An array has a key or a cost for each of the limits. A number must be an integer. */
export type Key = string | number | bigint | ReadonlyArray<string | number | bigint>;
export type Cost = number | readonly number[];
export type Style = 'x-ratelimit' | 'ietf-10' | 'ietf-06';
export type Fallback = 'local' | 'open' | 'closed';

export interface LimitOptions {
  /** Limits of one store share counters if name, algorithm, period and source are the same. */
  name?: string;
  algorithm?: 'token_bucket' | 'leaky_bucket' | 'fixed_window' | 'sliding_log' | 'sliding_counter';
  burst?: number;
  source?: 'given' | 'ip' | 'customer';
  /** How many calls a key may have running at once. */
  inFlight?: number;
  /** The seconds after which a slot is freed if nobody renews it. The default is 60. */
  lease?: number;
}

/** One of a limiter's limits, with settings of its own. It has a `rate` or `inFlight`. */
export interface Limit extends LimitOptions {
  rate?: string;
}

/** Such as '100/minute', or '10/second; 1000/hour'. */
export type Limits = string | Limit | ReadonlyArray<string | Limit>;

export interface LimiterOptions extends LimitOptions {
  headers?: Style | readonly Style[];
  /** The path of a file, or a client of ioredis or node-redis. */
  store?: string | {duplicate(): unknown} | null;
  /** The bytes of a new file, or the most memory to use. */
  size?: number;
  /** A clock for tests, in microseconds. */
  clock?: () => number;
  prefix?: string;
  secret?: string;
  /** The milliseconds to wait for Redis. The default is 100. */
  timeout?: number;
  onFailure?: Fallback;
}

/** The answer to a call. Times are in seconds. */
export interface Decision {
  readonly allowed: boolean;
  readonly limit: number;
  readonly remaining: number;
  /** 0 if it is allowed, and Infinity if the cost can never fit. */
  readonly retryAfter: number;
  /** The time until the usage is back to 0. */
  readonly resetAfter: number;
  /** How long to wait before going ahead, under a leaky bucket or after `reserve`. */
  readonly delay: number;
  /** The time left of the key's hold, or of a gateway's ban. */
  readonly held: number;
  /** When the decision was made, in microseconds on the store's clock. */
  readonly atUs: number;
  /** The ID of the slot that was taken, or 0. */
  readonly lease: number;
  /** The name of the limit that this describes. */
  readonly name: string;
  /** What decided instead, if Redis did not answer. */
  readonly fallback: Fallback | null;
  /** What each of the limits said. */
  readonly results: readonly Decision[];
  /** The response headers that a gateway would send. */
  readonly headers: Record<string, string>;
}

export interface Slot {
  readonly decision: Decision;
  /** Frees the slot, if one was taken. It is safe to repeat. */
  release(): Promise<void>;
}

export interface Statistics {
  keys: number;
  usedBytes: number;
  maxBytes: number;
  evictions: number;
  repairs: number;
}

export class Limiter {
  constructor(limit: Limits | null, options?: LimiterOptions);
  /** Spends `cost` if every limit has room for it. A refused call spends nothing. */
  take(key: Key, cost?: Cost): Promise<Decision>;
  /** Gives the answer that `take` would, but spends nothing. */
  peek(key: Key, cost?: Cost): Promise<Decision>;
  /** Spends `cost` even if there is no room, for a cost that is known only afterwards. */
  charge(key: Key, cost?: Cost): Promise<Decision>;
  /** Gives back `cost`. With the decision that `spent` it, no later window gains by it. */
  refund(key: Key, cost?: Cost, spent?: Decision): Promise<Decision>;
  /** Forgets the key's usage. A hold stays. */
  reset(key: Key): Promise<Decision>;
  /** Refuses the key for this long. It never shortens a hold, except that 0 ends it. */
  hold(key: Key, seconds: number): Promise<Decision>;
  /** Takes the next free turn. If it is allowed, go ahead after `delay`. */
  reserve(key: Key, cost?: Cost, maxDelay?: number): Promise<Decision>;
  /** Gives back a reserved turn that you will not use. */
  cancel(key: Key, cost: Cost, turn: Decision): Promise<void>;
  /**
   * Waits for the key's turn, in order of arrival. It gives a refusal as soon as it is clear that
   * the turn is over `maxDelay` seconds away. If it is aborted, it rejects and spends nothing.
   */
  wait(key: Key, cost?: Cost, options?: {maxDelay?: number; signal?: AbortSignal}): Promise<Decision>;
  /** Takes, and keeps renewing any in-flight slot until it is released. Check the decision. */
  slot(key: Key, cost?: Cost): Promise<Slot>;
  /** Holds a slot from `take` for another lease. It is refused if the lease has run out. */
  renew(key: Key, taken: Decision): Promise<Decision>;
  /** Frees any slot that `take` took. It is safe to repeat. */
  release(key: Key, taken: Decision): Promise<void>;
  /** It describes the store in memory or in a file, and does not ask Redis. */
  statistics(): Statistics;
  /** Closes the limiter's own connection to Redis. Your client stays open. */
  close(): Promise<void>;
}

export interface MiddlewareOptions<Request, Response> extends LimiterOptions {
  limit?: Limits | Limiter;
  /** A request without a key counts by its address. */
  key?: (request: Request) => Key | null | undefined | Promise<Key | null | undefined>;
  cost?: Cost | ((request: Request) => Cost | Promise<Cost>);
  /** Paths, each of which may end in `*`, or a function. */
  exempt?: string | readonly string[] | ((request: Request) => boolean | Promise<boolean>);
  /** Sends the refusal. The status and the headers are already set. */
  refusal?: (request: Request, response: Response, decision: Decision) => unknown;
  trustedProxies?: string | readonly string[];
  clientIpHeader?: string;
  ipv6Prefix?: number;
}

/** Middleware for Express and Connect. It sets `request.rateLimit` to the decision. */
export function rateLimit<Request extends IncomingMessage = IncomingMessage,
                          Response extends ServerResponse = ServerResponse>(
  options: MiddlewareOptions<Request, Response>,
): ((request: Request, response: Response, next: (error?: unknown) => void) => void) &
   {limiter: Limiter};

export interface FastifyOptions extends MiddlewareOptions<any, any> {
  /** With 'preHandler', the limit applies once the body has been parsed, so `key` can read it. */
  hook?: 'onRequest' | 'preHandler';
}

/** A plugin for Fastify. A route's `config.rateLimit` gives it options of its own, or is false. */
export function fastifyRateLimit(fastify: any, options: FastifyOptions): Promise<void>;
