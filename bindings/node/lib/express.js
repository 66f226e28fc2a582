// Middleware for Express and Connect.
'use strict';
const {RequestLimit, usualRefusal} = require('./middleware.js');

/** @import {IncomingMessage, ServerResponse} from 'node:http' */

/** @param {import('../index').MiddlewareOptions<IncomingMessage, ServerResponse>} options */
function rateLimit(options) {
  const limit = new RequestLimit(options);

  /**
   * Gives true if the request may go on.
   * @param {IncomingMessage & {rateLimit?: import('../index').Decision}} request
   * @param {ServerResponse} response
   */
  async function admit(request, response) {
    const decision = await limit.admit(
        request, request, response, (name, value) => response.setHeader(name, value));
    if (decision) request.rateLimit = decision;
    if (!decision || decision.allowed) return true;
    const {status, body} = usualRefusal(decision);
    response.statusCode = status;
    if (options.refusal) await options.refusal(request, response, decision);
    else response.setHeader('Content-Type', 'application/json').end(body);
    return false;
  }

  /** @type {(request: IncomingMessage, response: ServerResponse, next: (e?: unknown) => void) => void} */
  const middleware = (request, response, next) => {
    admit(request, response).then((passes) => passes && next(), next);
  };
  return Object.assign(middleware, {limiter: limit.limiter});
}

module.exports = {rateLimit};
