// What the middleware of all frameworks has in common: its options, admission and refusals.
'use strict';
const {addressFinder} = require('./addresses.js');
const {defaultPath} = require('./files.js');
const {Limiter, sleep} = require('./limiter.js');
const {checkOptions} = require('./options.js');

/** @import {IncomingMessage, ServerResponse} from 'node:http' */
/** @import {Decision, MiddlewareOptions} from '../index' */

const OPTIONS = {
  key: 'function', cost: 'number, object or function', exempt: 'string, object or function',
  refusal: 'function', trustedProxies: 'string or object', clientIpHeader: 'string',
  ipv6Prefix: 'number',
};
// The OpenAI and Anthropic SDKs would sleep and retry, though they wait at most this long.
const LONGEST_WAIT_TO_RETRY = 60;
// The limits that apply to one request leave notes on it.
const ADDRESS = Symbol('address');
const SHOWN = Symbol('shown');

/** @typedef {IncomingMessage & {[ADDRESS]?: string, [SHOWN]?: Decision}} NotedRequest */

/** @type {Map<string, number>} */
const timesNamed = new Map();

/**
 * All workers create their limits in the same order, so they agree on these names.
 * @param {string} name
 */
function uniqueName(name) {
  const times = (timesNamed.get(name) ?? 0) + 1;
  timesNamed.set(name, times);
  return times === 1 ? name : `${name} #${times}`;
}

/** @param {MiddlewareOptions<any, any>} options */
function makeLimiter({limit, ...options}) {
  const entries = Object.entries(options);
  checkOptions(Object.fromEntries(entries.filter(([name]) => name in OPTIONS)), OPTIONS);
  const settings = entries.filter(([name]) => !(name in OPTIONS));
  if (limit instanceof Limiter) {
    for (const [name] of settings) throw new TypeError(`give '${name}' to the Limiter instead`);
    return limit;
  }
  return new Limiter(/** @type {import('../index').Limits} */ (limit), {
    ...Object.fromEntries(settings),
    source: options.source ?? (options.key ? 'given' : 'ip'),
    name: options.name ?? uniqueName(typeof limit === 'string' ? limit : 'app'),
    store: options.store ?? defaultPath(),
  });
}

/**
 * @param {string | readonly string[]} patterns
 * @param {string} url
 */
function matchesPath(patterns, url) {
  const path = url.split('?', 1)[0];
  // A server of files resolves these, so the request may lead out of an exempt folder.
  const mayLeave = /(\.|%2e){2}/i.test(path);
  return [patterns].flat().some((each) => each.endsWith('*') ?
      !mayLeave && path.startsWith(each.replace(/\*+$/, '')) : path === each);
}

/**
 * Of all limits that a request meets, the headers show a refusal or the least remaining.
 * @param {Decision} decision
 * @param {Decision | undefined} shown
 */
function mattersMore(decision, shown) {
  return decision.fallback !== 'open' &&
      (!shown || !decision.allowed || decision.remaining < shown.remaining);
}

/** @type {WeakMap<object, Set<() => unknown>>} */
const releasesBySocket = new WeakMap();

/**
 * A response that waits behind another on its connection does not close when the connection does.
 * @param {import('node:net').Socket} socket
 * @param {ServerResponse} response
 * @param {() => unknown} release
 */
function releaseAtEnd(socket, response, release) {
  if (response.destroyed || socket.destroyed) return void release();
  const releases = releasesBySocket.get(socket) ?? new Set();
  if (!releasesBySocket.has(socket)) socket.once('close', () => releases.forEach((each) => each()));
  const releaseOnce = () => releases.delete(releaseOnce) && release();
  releasesBySocket.set(socket, releases.add(releaseOnce));
  response.once('close', releaseOnce);
}

/** Applies a limiter to requests. The options' functions get the framework's own request. */
class RequestLimit {
  #options;
  #addresses;

  /** @param {MiddlewareOptions<any, any>} options */
  constructor(options) {
    if (typeof options !== 'object') throw new TypeError("give options such as {limit: '100/minute'}");
    this.limiter = makeLimiter(options);
    this.#options = options;
    this.#addresses = addressFinder(options);
  }

  /**
   * Sets the headers, waits for a leaky bucket's delay, and holds any slot until the response ends.
   * Gives null for an exempt request.
   * @param {unknown} request
   * @param {NotedRequest} message
   * @param {ServerResponse} response
   * @param {(name: string, value: string) => unknown} setHeader
   */
  async admit(request, message, response, setHeader) {
    const {key: keyOf, cost = 1, exempt, trustedProxies} = this.#options;
    // A route's limit takes the application's word, unless it has its own trustedProxies.
    if (trustedProxies || !message[ADDRESS]) message[ADDRESS] = this.#addresses.find(message);
    const address = this.#addresses.keyOf(message[ADDRESS]);
    if (typeof exempt === 'function' ? await exempt(request) :
                                       exempt && matchesPath(exempt, message.url ?? '')) return null;
    // A request without a key counts by its address, in a counter that no key can name.
    const key = (keyOf && await keyOf(request)) ?? '';
    const {decision, release} = await this.limiter.slot(
        key === '' ? address : key, typeof cost === 'function' ? await cost(request) : cost,
        Boolean(keyOf) && key === '');
    if (decision.lease) releaseAtEnd(message.socket, response, release);
    if (mattersMore(decision, message[SHOWN]) && !response.headersSent) {
      message[SHOWN] = decision;
      for (const [name, value] of Object.entries(decision.headers)) setHeader(name, value);
      if (decision.retryAfter > LONGEST_WAIT_TO_RETRY) setHeader('x-should-retry', 'false');
    }
    if (decision.delay > 0) await sleep(decision.delay);
    return decision;
  }
}

/** @param {Decision} decision */
function usualRefusal({fallback, retryAfter, name}) {
  if (fallback === 'closed') {
    const message = 'The store that holds the limits cannot be reached.';
    return {status: 503, body: JSON.stringify({error: 'store_unavailable', message})};
  }
  const wait = retryAfter < Infinity ? Math.ceil(retryAfter) : null;
  const message = wait === null ? 'This request can never fit in the rate limit.' :
      `Too many requests. Retry after ${wait} second${wait === 1 ? '' : 's'}.`;
  const body = {error: 'rate_limit_exceeded', message, rule: name, retry_after: wait};
  return {status: 429, body: JSON.stringify(body)};
}

module.exports = {RequestLimit, usualRefusal};
