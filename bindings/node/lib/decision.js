// The answer to a call. index.d.ts describes its fields.
'use strict';
const {native, numbers, FIELD, resultAt} = require('./native.js');

/** @typedef {import('../index').Decision} PublicDecision */
/** @typedef {{handle: object, store: object, names: string[]}} LimitSet */

/**
 * What only `results` and `headers` need.
 * @typedef {object} Details
 * @property {LimitSet} limits
 * @property {number} index
 * @property {number} refillAfterUs
 * @property {number} isFromRedis
 * @property {Decision[]} [results]
 */

/**
 * @param {LimitSet} limits
 * @param {number} at where the decision is in `numbers`
 * @param {Decision[]} [results]
 * @returns {Details}
 */
const readDetails = (limits, at, results) => ({
  limits, index: numbers[at + FIELD.index], refillAfterUs: numbers[at + FIELD.refillAfter],
  isFromRedis: numbers[at + FIELD.isFromRedis], results,
});

/** @implements {PublicDecision} */
class Decision {
  #details;

  /**
   * @param {Details} details
   * @param {number} at where the decision is in `numbers`
   * @param {import('../index').Fallback | null} fallback
   */
  constructor(details, at, fallback) {
    this.#details = details;
    this.allowed = numbers[at + FIELD.allowed] > 0;
    this.limit = numbers[at + FIELD.capacity];
    this.remaining = numbers[at + FIELD.remaining];
    this.retryAfter = numbers[at + FIELD.retryAfter] / 1e6;
    this.resetAfter = numbers[at + FIELD.resetAfter] / 1e6;
    this.delay = numbers[at + FIELD.delay] / 1e6;
    this.held = numbers[at + FIELD.held] / 1e6;
    this.atUs = numbers[at + FIELD.at];
    this.lease = numbers[at + FIELD.lease];
    this.name = details.limits.names[details.index];
    this.fallback = fallback;
  }

  /** @returns {Decision[]} */
  get results() {
    return this.#details.results ?? [this];
  }

  /** @returns {Record<string, string>} */
  get headers() {
    if (this.fallback === 'open') return {};
    if (this.fallback === 'closed') return {'Retry-After': '1'};
    this.results.forEach((result, index) => result.#write(resultAt(index)));
    const lines = native.headers(this.#details.limits.handle, this.results.length).split('\r\n');
    /** @type {Record<string, string>} */
    const headers = {};
    for (const line of lines) {
      const colon = line.indexOf(':');
      if (colon > 0) headers[line.slice(0, colon)] = line.slice(colon + 2);
    }
    return headers;
  }

  /** @param {number} at */
  #write(at) {
    numbers[at + FIELD.allowed] = Number(this.allowed);
    numbers[at + FIELD.capacity] = this.limit;
    numbers[at + FIELD.remaining] = this.remaining;
    numbers[at + FIELD.retryAfter] = Math.round(this.retryAfter * 1e6);
    numbers[at + FIELD.resetAfter] = Math.round(this.resetAfter * 1e6);
    numbers[at + FIELD.refillAfter] = this.#details.refillAfterUs;
    numbers[at + FIELD.at] = this.atUs;
    numbers[at + FIELD.index] = this.#details.index;
    numbers[at + FIELD.isFromRedis] = this.#details.isFromRedis;
  }
}

// A promise looks for `then` in its value, and stops looking sooner if it finds one.
Object.defineProperty(Decision.prototype, 'then', {value: undefined});

module.exports = {Decision, readDetails};
