// Reads limits and options as the application writes them. The numbers are those of lifeguard.h.
'use strict';
const {inspect} = require('node:util');
const {native} = require('./native.js');

/** @typedef {import('../index').Limit} Limit */
/** @typedef {{name: string, algorithm: number, count: number, periodUs: number, burst: number,
 *             source: number}} LimitConfig */

const ALGORITHMS =
    {token_bucket: 0, leaky_bucket: 1, fixed_window: 2, sliding_log: 3, sliding_counter: 4};
const IN_FLIGHT = 6;
const SOURCES = {given: 0, ip: 1, customer: 2};
const STYLES = {'x-ratelimit': 1, 'ietf-10': 2, 'ietf-06': 4};
const MAX_AMOUNT = 1e12;

/** What `typeof` may give for each option. */
const LIMIT_OPTIONS = {
  name: 'string', algorithm: 'string', burst: 'number', source: 'string', inFlight: 'number',
  lease: 'number',
};
const LIMITER_OPTIONS = {
  ...LIMIT_OPTIONS, headers: 'string or object', store: 'string or object', size: 'number',
  clock: 'function', prefix: 'string', secret: 'string', timeout: 'number', onFailure: 'string',
};

/**
 * @param {object} options
 * @param {Record<string, string>} types
 */
function checkOptions(options, types) {
  if (typeof options !== 'object') throw new TypeError('the options must be an object');
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(types, name)) throw new TypeError(`there is no option '${name}'`);
    if (value !== undefined && value !== null && !types[name].includes(typeof value)) {
      throw new TypeError(`${name} must be of type ${types[name]}, not ${typeof value}`);
    }
  }
}

/**
 * @template T
 * @param {string} option
 * @param {string} given
 * @param {Record<string, T>} choices
 */
function choose(option, given, choices) {
  if (Object.hasOwn(choices, given)) return choices[given];
  throw new RangeError(
      `${option} must be one of ${Object.keys(choices).join(', ')}, not ${inspect(given)}`);
}

/**
 * @param {string} what
 * @param {unknown} given
 */
function readAmount(what, given) {
  if (typeof given !== 'number') throw new TypeError(`${what} must be a number, not ${typeof given}`);
  if (Number.isInteger(given) && given >= 0 && given <= MAX_AMOUNT) return given;
  throw new RangeError(`${what} must be a whole number from 0 to 10^12, not ${given}`);
}

/** @param {unknown} seconds */
function microseconds(seconds) {
  if (typeof seconds !== 'number') throw new TypeError('a time must be a number of seconds');
  if (seconds >= 0) return Math.round(seconds * 1e6);
  throw new RangeError(`a time must be 0 or more seconds, not ${seconds}`);
}

/** @param {string | readonly string[]} given */
function readStyles(given) {
  const names = new Set([given].flat());
  if (names.has('ietf-10') && names.has('ietf-06')) {
    throw new RangeError('headers can have only one of ietf-10 and ietf-06');
  }
  return [...names].reduce((styles, name) => styles | choose('headers', name, STYLES), 0);
}

/**
 * @param {string} text
 * @param {number} burst
 */
function parseRate(text, burst) {
  try {
    return native.parseLimit(text.replaceAll('\0', '?'), burst);
  } catch (error) {
    throw new RangeError(`${inspect(text)} is not a limit: ${/** @type {Error} */ (error).message}`);
  }
}

/**
 * @param {Limit} limit
 * @param {string | undefined} name
 * @param {boolean} isAlone
 * @returns {LimitConfig}
 */
function readLimit(limit, name, isAlone) {
  const source = choose('source', limit.source ?? 'given', SOURCES);
  if ((limit.rate === undefined) === (limit.inFlight === undefined)) {
    throw new TypeError("a limit has either a rate, such as '100/minute', or inFlight");
  }
  /** @param {string} part */
  const nameWith = (part) => limit.name ?? (name && (isAlone ? name : `${name}/${part}`));
  if (limit.rate === undefined) {
    return {
      name: nameWith('in_flight') || 'in_flight', algorithm: IN_FLIGHT, burst: 0, source,
      count: readAmount('inFlight', limit.inFlight), periodUs: microseconds(limit.lease ?? 60),
    };
  }
  const burst = readAmount('burst', limit.burst ?? 0);
  const [usual, count, periodUs] = parseRate(limit.rate, burst);
  const algorithm = limit.algorithm ? choose('algorithm', limit.algorithm, ALGORITHMS) : usual;
  // The period, unlike the count, can be in a name: changing it starts new counters anyway.
  return {
    name: nameWith(`${periodUs / 1e6}s`) || limit.rate.trim(), algorithm, count, periodUs, burst,
    source,
  };
}

/**
 * The limiter's `options` apply to each limit that does not have its own.
 * @param {import('../index').Limits | null | undefined} given
 * @param {import('../index').LimitOptions} options
 */
function readLimits(given, {name, algorithm, burst, source, inFlight, lease}) {
  const listed = typeof given === 'string' ? given.replace(/;\s*$/, '').split(';') : [given ?? []];
  const limits = listed.flat().map((each) => {
    if (typeof each === 'string') return {rate: each};
    if (typeof each !== 'object') {
      throw new TypeError(`a limit is a text such as '100/minute', not ${inspect(each)}`);
    }
    checkOptions(each, {...LIMIT_OPTIONS, rate: 'string'});
    return each;
  });
  if (inFlight !== undefined || limits.length === 0) limits.push({inFlight});
  const configs = limits.map(
      (limit) => readLimit({algorithm, burst, source, lease, ...limit}, name, limits.length === 1));
  const scopes = configs.map((each) => [each.name, each.algorithm, each.periodUs, each.source].join());
  if (new Set(scopes).size < configs.length) {
    throw new RangeError('two of the limits would share their counters; give each its own name');
  }
  return configs;
}

module.exports = {
  IN_FLIGHT, LIMITER_OPTIONS, checkOptions, choose, microseconds, readAmount, readLimits, readStyles,
};
