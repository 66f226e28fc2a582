// A plugin for Fastify.
'use strict';
const {RequestLimit, usualRefusal} = require('./middleware.js');

/** @typedef {import('../index').MiddlewareOptions<any, any>} Options */

// A route's own limit gets the plugin's other options.
const OF_ONE_LIMIT = ['limit', 'name', 'algorithm', 'burst', 'inFlight', 'lease', 'cost'];

/**
 * @param {Options} shared the plugin's options
 * @param {Options} own the route's
 * @param {string} name
 * @returns {Options}
 */
function routeOptions(shared, own, name) {
  const {key, exempt, refusal, trustedProxies, clientIpHeader, ipv6Prefix} = shared;
  const hasLimiter = typeof own.limit === 'object' && 'take' in own.limit;
  if (hasLimiter) return {key, exempt, refusal, trustedProxies, clientIpHeader, ipv6Prefix, ...own};
  const inherited = Object.entries(shared).filter(([option]) => !OF_ONE_LIMIT.includes(option));
  return {...Object.fromEntries(inherited), name, ...own};
}

/** @type {import('../index').fastifyRateLimit} */
async function fastifyRateLimit(fastify, options) {
  const hasLimit = options.limit !== undefined || options.inFlight !== undefined;
  const usual = hasLimit ? {options, limit: new RequestLimit(options)} : null;
  /** @type {Map<string, NonNullable<typeof usual>>} */
  const byRoute = new Map();

  /** @param {{method: string | string[], url?: string, config?: {rateLimit?: Options | false}}} route */
  function limitOf({method, url, config}) {
    const own = config?.rateLimit;
    if (!own) return own === false ? null : usual;
    const name = `${method === 'HEAD' ? 'GET' : method} ${url}`;
    if (!byRoute.has(name)) {
      const merged = routeOptions(options, own, name);
      byRoute.set(name, {options: merged, limit: new RequestLimit(merged)});
    }
    return byRoute.get(name);
  }

  if (!fastify.hasRequestDecorator('rateLimit')) fastify.decorateRequest('rateLimit', null);
  // A route that is added before the plugin has loaded gets its limit at its first request.
  fastify.addHook('onRoute', limitOf);
  fastify.addHook('onRequest', async (/** @type {any} */ request, /** @type {any} */ reply) => {
    const found = limitOf(request.routeOptions);
    const decision = await found?.limit.admit(
        request, request.raw, reply.raw, (name, value) => reply.header(name, value));
    if (decision) request.rateLimit = decision;
    if (!decision || decision.allowed) return undefined;
    const {status, body} = usualRefusal(decision);
    reply.code(status);
    if (found?.options.refusal) await found.options.refusal(request, reply, decision);
    else reply.type('application/json').send(body);
    return reply;
  });
}

// Without this, Fastify would keep the plugin's hooks from the routes outside it.
Object.assign(fastifyRateLimit, {[Symbol.for('skip-override')]: true});

module.exports = {fastifyRateLimit};
