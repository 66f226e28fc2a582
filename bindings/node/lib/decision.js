// The answer to a call. index.d.ts describes its fields.
'use strict';
const {native, numbers, FIELD, resultAt} = require('./native.js');

/** @typedef {import('../index').Decision} PublicDecision */
/** @typedef {{handle: object, store: object, names: string[]}} LimitSet */

/** @implements {PublicDecision} */
class Decision {
  #limits;
  #index;
  #refillAfterUs;
  #isFromRedis;
  /** @type {Decision[] | undefined} */
  #results;

  /**
   * @param {LimitSet} limits
   * @param {number} at where the decision is in `numbers`
   * @param {import('../index').Fallback | null} fallback
   * @param {Decision[]} [results]
   */
  constructor(limits, at, fallback, results) {
    this.#limits = limits;
    this.#index = numbers[at + FIELD.index] | 0;
    this.#refillAfterUs = numbers[at + FIELD.refillAfter];
    this.#isFromRedis = numbers[at + FIELD.isFromRedis] > 0;
    this.#results = results;
    this.allowed = numbers[at + FIELD.allowed] > 0;
    this.limit = numbers[at + FIELD.capacity];
    this.remaining = numbers[at + FIELD.remaining];
    this.retryAfter = numbers[at + FIELD.retryAfter] / 1e6;
    this.resetAfter = numbers[at + FIELD.resetAfter] / 1e6;
    this.delay = numbers[at + FIELD.delay] / 1e6;
    this.held = numbers[at + FIELD.held] / 1e6;
    this.atUs = numbers[at + FIELD.at];
    this.lease = numbers[at + FIELD.lease];
    this.name = limits.names[this.#index];
    this.fallback = fallback;
  }

  /** @returns {Decision[]} */
  get results() {
    return this.#results ?? [this];
  }

  /** @returns {Record<string, string>} */
  get headers() {
    if (this.fallback === 'open') return {};
    if (this.fallback === 'closed') return {'Retry-After': '1'};
    this.results.forEach((result, index) => result.#write(resultAt(index)));
    const lines = native.headers(this.#limits.handle, this.results.length).split('\r\n');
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
    numbers[at + FIELD.refillAfter] = this.#refillAfterUs;
    numbers[at + FIELD.at] = this.atUs;
    numbers[at + FIELD.index] = this.#index;
    numbers[at + FIELD.isFromRedis] = Number(this.#isFromRedis);
  }
}

module.exports = {Decision};
