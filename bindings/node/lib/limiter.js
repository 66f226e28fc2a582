// The class Limiter. index.d.ts describes its calls.
'use strict';
const {setTimeout: delay} = require('node:timers/promises');
const {Decision, readDetails} = require('./decision.js');
const {openFile} = require('./files.js');
const {native, numbers, REQUEST, FIELD, DECISION_AT, resultAt} = require('./native.js');
const {
  IN_FLIGHT, LIMITER_OPTIONS, checkOptions, choose, microseconds, readAmount, readLimits, readStyles,
} = require('./options.js');
const {linkFor} = require('./redis.js');

/** @import {Cost, Decision as Answer, Fallback, Key, Limiter as PublicLimiter} from '../index' */

// The numbers are those of lifeguard.h.
const TAKE = 0, PEEK = 1, CHARGE = 2, REFUND = 3, RESET = 4, HOLD = 5, RENEW = 6, RELEASE = 7,
      RESERVE = 8, CANCEL = 9;
const KEYS_ARE_ADDRESSES = 2;
const IETF_10 = 2;

/** @type {Record<Fallback, Fallback>} */
const FALLBACKS = {local: 'local', open: 'open', closed: 'closed'};
const RENEWALS_IN_A_LEASE = 3;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** @param {unknown} key */
function readKey(key) {
  if (typeof key === 'string') return key;
  if (typeof key === 'bigint' || Number.isSafeInteger(key)) return String(key);
  throw new TypeError(`a key must be a string or an integer, not ${key === null ? key : typeof key}`);
}

/**
 * Unlike a single timer, it is never early, and can wait for longer than 24 days.
 * @param {number} seconds
 * @param {AbortSignal} [signal]
 */
async function sleep(seconds, signal) {
  const endMs = performance.now() + seconds * 1000;
  for (let leftMs = seconds * 1000; leftMs > 0; leftMs = endMs - performance.now()) {
    await delay(Math.min(Math.ceil(leftMs), LONGEST_TIMER_MS), null, {signal});
  }
}

/** @param {Answer} decision */
const chargeTime = (decision) => decision.atUs + Math.round(decision.delay * 1e6);

/** @param {unknown} error */
const warnOfSlot = (error) =>
    process.emitWarning(`A slot could not be renewed or released: ${error}`, 'LifeguardWarning');

/** @implements {PublicLimiter} */
class Limiter {
  #limits;
  #clock;
  #renewEveryMs;
  #onFailure;
  #prefix;
  #secret;
  /** @type {ReturnType<typeof linkFor> | undefined} */
  #redis;
  /** The details that all decisions share, if `take` can use the addon's fast path. */
  #plainDetails;

  /**
   * @param {import('../index').Limits | null | undefined} limit
   * @param {import('../index').LimiterOptions} options
   */
  constructor(limit, options = {}) {
    checkOptions(options, LIMITER_OPTIONS);
    const configs = readLimits(limit, options);
    const styles = readStyles(options.headers ?? 'x-ratelimit');
    const handle = native.makeLimits(styles);
    const size = readAmount('size', options.size ?? 0);
    this.#onFailure = choose('onFailure', options.onFailure ?? 'local', FALLBACKS);
    this.#clock = options.clock;
    // With Redis, the store in memory has the last known usage, for onFailure: 'local'.
    const store = typeof options.store === 'string' ?
        openFile(options.store, size, Boolean(options.clock)) :
        native.openStore(null, size, options.clock ? 1 : 0);
    for (const {name, algorithm, count, periodUs, burst, source} of configs) {
      native.addLimit(handle, store, name, algorithm, count, periodUs, burst, source);
    }
    this.#limits = {handle, store, names: configs.map((each) => each.name)};
    const leasesUs = configs.filter((each) => each.algorithm === IN_FLIGHT).map((each) => each.periodUs);
    this.#renewEveryMs =
        Math.min(Math.min(...leasesUs) / 1000 / RENEWALS_IN_A_LEASE, LONGEST_TIMER_MS);
    this.#prefix = options.prefix ?? 'lifeguard';
    this.#secret = options.secret ?? '';
    if (options.store && typeof options.store === 'object') {
      this.#useRedis(options.store, options.timeout ?? 100);
    } else if (configs.length === 1 && !options.clock && !(styles & IETF_10)) {
      this.#plainDetails = {limits: this.#limits, index: 0, refillAfterUs: 0, isFromRedis: 0};
    }
  }

  /**
   * @param {object} client
   * @param {number} timeoutMs
   */
  #useRedis(client, timeoutMs) {
    if (!(timeoutMs >= 1 && timeoutMs <= 60_000)) {
      throw new RangeError(`timeout must be from 1 to 60000 milliseconds, not ${timeoutMs}`);
    }
    // This throws now if the prefix is not valid.
    native.prepareCommand(this.#limits.handle, this.#load(PEEK, '', 0), this.#prefix, this.#secret);
    this.#redis = linkFor(client, timeoutMs);
  }

  /**
   * @param {readonly unknown[]} list
   */
  #oneForEach(list) {
    const count = this.#limits.names.length;
    if (list.length === count) return Array.from(list);
    throw new RangeError(`an array of keys or costs needs ${count}, one for each limit`);
  }

  /**
   * Puts a request in the numbers that the addon reads, and returns the key to pass to it.
   * @param {number} operation
   * @param {Key} key
   * @param {Cost} cost
   */
  #load(operation, key, cost, flags = 0, timeUs = 0, lease = 0) {
    // The application's clock goes first, because it might use a limiter itself.
    if (this.#clock) numbers[REQUEST.now] = this.#clock();
    const keys = typeof key === 'string' ? key :
        Array.isArray(key) ? this.#oneForEach(key).map(readKey) : readKey(key);
    const costs = Array.isArray(cost) ? this.#oneForEach(cost) : null;
    for (let i = 0; i < this.#limits.names.length; i++) {
      numbers[REQUEST.costs + i] = readAmount('a cost', costs ? costs[i] : cost);
    }
    numbers[REQUEST.operation] = operation;
    numbers[REQUEST.flags] = flags;
    numbers[REQUEST.time] = timeUs;
    numbers[REQUEST.lease] = lease;
    return keys;
  }

  /** @param {Fallback | null} fallback */
  #readDecision(fallback) {
    const limits = this.#limits;
    const results = limits.names.length === 1 ? undefined : limits.names.map(
        (_, i) => new Decision(readDetails(limits, resultAt(i)), resultAt(i), fallback));
    return new Decision(readDetails(limits, DECISION_AT, results), DECISION_AT, fallback);
  }

  /** @param {string | string[]} keys of the request that is loaded */
  #fallBack(keys) {
    if (this.#onFailure === 'local') {
      native.run(this.#limits.handle, keys);
      return this.#readDecision('local');
    }
    numbers.fill(0, DECISION_AT, resultAt(0));
    if (this.#onFailure === 'open') numbers[DECISION_AT + FIELD.allowed] = 1;
    else numbers[DECISION_AT + FIELD.retryAfter] = 1e6;
    return new Decision(readDetails(this.#limits, DECISION_AT), DECISION_AT, this.#onFailure);
  }

  /**
   * @param {number} operation
   * @param {Key} key
   * @param {Cost} cost
   */
  #run(operation, key, cost, flags = 0, timeUs = 0, lease = 0) {
    const keys = this.#load(operation, key, cost, flags, timeUs, lease);
    if (this.#redis) return this.#runInRedis(this.#redis, keys);
    native.run(this.#limits.handle, keys);
    return this.#readDecision(null);
  }

  /**
   * @param {ReturnType<typeof linkFor>} redis
   * @param {string | string[]} keys of the request that is loaded
   */
  async #runInRedis(redis, keys) {
    const args = native.prepareCommand(this.#limits.handle, keys, this.#prefix, this.#secret);
    const request = numbers.slice(0, REQUEST.costs + this.#limits.names.length);
    const reply = await redis.call(args);
    if (this.#clock) request[REQUEST.now] = this.#clock();
    numbers.set(request);
    // Otherwise a slot that Redis holds for nobody would stay taken until its lease ends.
    const operation = request[REQUEST.operation];
    if (!reply && request[REQUEST.lease] && (operation === RELEASE || (operation === TAKE && reply === null))) {
      numbers[REQUEST.operation] = RELEASE;
      redis.sendLater(native.prepareCommand(this.#limits.handle, keys, this.#prefix, this.#secret));
      numbers.set(request);
    }
    if (!reply) return this.#fallBack(keys);
    native.readReply(this.#limits.handle, keys, reply);
    return this.#readDecision(null);
  }

  /**
   * Redis may never have counted what was spent while it did not answer.
   * @param {number} operation
   * @param {Key} key
   * @param {Cost} cost
   * @param {Answer} spent
   */
  #giveBack(operation, key, cost, spent) {
    if (!spent.allowed) return this.#run(PEEK, key, 0);
    return spent.fallback ? this.#fallBack(this.#load(operation, key, cost, 0, chargeTime(spent))) :
                            this.#run(operation, key, cost, 0, chargeTime(spent));
  }

  /** @type {PublicLimiter['take']} */
  async take(key, cost = 1) {
    const details = this.#plainDetails;
    if (details && typeof key === 'string' && cost === 1 && native.takeOne(details.limits.handle, key)) {
      return new Decision(details, DECISION_AT, null);
    }
    return this.#run(TAKE, key, cost);
  }

  /** @type {PublicLimiter['peek']} */
  async peek(key, cost = 1) {
    return this.#run(PEEK, key, cost);
  }

  /** @type {PublicLimiter['charge']} */
  async charge(key, cost = 1) {
    return this.#run(CHARGE, key, cost);
  }

  /** @type {PublicLimiter['refund']} */
  async refund(key, cost = 1, spent = undefined) {
    return spent ? this.#giveBack(REFUND, key, cost, spent) : this.#run(REFUND, key, cost, 0, Infinity);
  }

  /** @type {PublicLimiter['reset']} */
  async reset(key) {
    return this.#run(RESET, key, 0);
  }

  /** @type {PublicLimiter['hold']} */
  async hold(key, seconds) {
    return this.#run(HOLD, key, 0, 0, microseconds(seconds));
  }

  /** @type {PublicLimiter['reserve']} */
  async reserve(key, cost = 1, maxDelay = Infinity) {
    return this.#run(RESERVE, key, cost, 0, microseconds(maxDelay));
  }

  /** @type {PublicLimiter['cancel']} */
  async cancel(key, cost, turn) {
    await this.#giveBack(CANCEL, key, cost, turn);
  }

  /** @type {PublicLimiter['wait']} */
  async wait(key, cost = 1, options = {}) {
    checkOptions(options, {maxDelay: 'number', signal: 'object'});
    const {maxDelay = Infinity, signal} = options;
    const deadlineMs = performance.now() + maxDelay * 1000;
    const left = () => Math.max(0, (deadlineMs - performance.now()) / 1000);
    for (let longest = maxDelay; ; longest = left()) {
      signal?.throwIfAborted();
      let turn = await this.reserve(key, cost, longest);
      if (turn.delay > 0) turn = await this.#awaitTurn(key, cost, turn, signal);
      if (turn.allowed || turn.retryAfter >= left()) return turn;
      await sleep(turn.retryAfter, signal);
    }
  }

  /**
   * If a hold has begun meanwhile, it gives up the turn and returns a refusal.
   * @param {Key} key
   * @param {Cost} cost
   * @param {Answer} turn
   * @param {AbortSignal} [signal]
   */
  async #awaitTurn(key, cost, turn, signal) {
    let isUsed = false;
    try {
      await sleep(turn.delay, signal);
      const now = await this.peek(key, 0);
      isUsed = now.held === 0;
      const resetAfter = Math.max(0, turn.resetAfter - turn.delay);
      return isUsed ? Object.assign(turn, {atUs: chargeTime(turn), resetAfter, delay: 0}) : now;
    } finally {
      if (!isUsed) await this.cancel(key, cost, turn);
    }
  }

  /**
   * Middleware sets `isAddress` for a request that has no key.
   * @param {Key} key
   * @param {Cost} cost
   * @returns {Promise<import('../index').Slot>}
   */
  async slot(key, cost = 1, isAddress = false) {
    const flags = isAddress ? KEYS_ARE_ADDRESSES : 0;
    const decision = await this.#run(TAKE, key, cost, flags);
    if (!decision.lease) return {decision, release: async () => {}};
    /** @param {number} operation */
    const run = async (operation) => void await this.#run(operation, key, 0, flags, 0, decision.lease);
    const timer = setInterval(() => run(RENEW).catch(warnOfSlot), this.#renewEveryMs).unref();
    return {
      decision,
      release() {
        clearInterval(timer);
        return run(RELEASE).catch(warnOfSlot);
      },
    };
  }

  /** @type {PublicLimiter['renew']} */
  async renew(key, taken) {
    return taken.lease ? this.#run(RENEW, key, 0, 0, 0, taken.lease) : taken;
  }

  /** @type {PublicLimiter['release']} */
  async release(key, taken) {
    if (taken.lease) await this.#run(RELEASE, key, 0, 0, 0, taken.lease);
  }

  statistics() {
    const [keys, usedBytes, maxBytes, evictions, repairs] = native.storeStatistics(this.#limits.store);
    return {keys, usedBytes, maxBytes, evictions, repairs};
  }

  async close() {
    await this.#redis?.close();
  }
}

module.exports = {Limiter, sleep};
