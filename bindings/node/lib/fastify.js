// A plugin for Fastify.
'use strict';
const {RequestLimit, usualRefusal} = require('./middleware.js');
const {choose} = require('./options.js');

/** @typedef {import('../index').FastifyOptions} Options */

// A route's own limit gets the plugin's other options.
const OF_ONE_LIMIT = ['limit', 'name', 'algorithm', 'burst', 'inFlight', 'lease', 'cost'];
const HOOKS = {onRequest: 'onRequest', preHandler: 'preHandler'};

/**
 * @param {Options} shared the plugin's options
 * @param {Options} own the route's
 * @param {string} name
 * @returns {Options}
 */
function routeOptions(shared, own, name) {
  const {key, exempt, refusal, trustedProxies, clientIpHeader, ipv6Prefix, hook} = shared;
  const hasLimiter = typeof own.limit === 'object' && 'take' in own.limit;
  if (hasLimiter) return {key, exempt, refusal, trustedProxies, clientIpHeader, ipv6Prefix, hook, ...own};
  const inherited = Object.entries(shared).filter(([option]) => !OF_ONE_LIMIT.includes(option));
  return {...Object.fromEntries(inherited), name, ...own};
}

/** @param {Options} options */
const limitInHook = ({hook = 'onRequest', ...options}) =>
    ({hook: choose('hook', hook, HOOKS), refusal: options.refusal, limit: new RequestLimit(options)});

/**
 * Fastify adds a HEAD route for a GET route, and one with a trailing slash for the root of a prefix.
 * Those must have the same limit.
 * @param {string | string[]} method
 * @param {string} url
 */
const routeName = (method, url) => `${/GET|HEAD/.test(String(method)) ? 'GET' : method} ${url.replace(/(?<=.)\/$/, '')}`;

/** @type {import('../index').fastifyRateLimit} */
async function fastifyRateLimit(fastify, options) {
  const hasLimit = options.limit !== undefined || options.inFlight !== undefined;
  const usual = hasLimit ? limitInHook(options) : null;
  /** @type {Map<string, NonNullable<typeof usual>>} */
  const byRoute = new Map();

  /** @param {{method: string | string[], url?: string, config?: {rateLimit?: Options | false}}} route */
  function limitOf({method, url = '', config}) {
    const own = config?.rateLimit;
    if (!own) return own === false ? null : usual;
    const name = routeName(method, url);
    if (!byRoute.has(name)) byRoute.set(name, limitInHook(routeOptions(options, own, name)));
    return byRoute.get(name);
  }

  if (!fastify.hasRequestDecorator('rateLimit')) fastify.decorateRequest('rateLimit', null);
  // A route that is added before the plugin has loaded gets its limit at its first request.
  fastify.addHook('onRoute', limitOf);
  for (const hook of Object.keys(HOOKS)) {
    fastify.addHook(hook, async (/** @type {any} */ request, /** @type {any} */ reply) => {
      const found = limitOf(request.routeOptions);
      const decision = found?.hook === hook && await found.limit.admit(
          request, request.raw, reply.raw, (name, value) => reply.header(name, value));
      if (decision) request.rateLimit = decision;
      if (!decision || decision.allowed) return undefined;
      const {status, body} = usualRefusal(decision);
      reply.code(status);
      if (found.refusal) await found.refusal(request, reply, decision);
      else reply.type('application/json').send(body);
      return reply;
    });
  }
}

// Without this, Fastify would keep the plugin's hooks from the routes outside it.
Object.assign(fastifyRateLimit, {[Symbol.for('skip-override')]: true});

module.exports = {fastifyRateLimit};
