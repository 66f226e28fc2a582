// Node finds these names in the object below, so `import` works as well as `require`.
'use strict';
const {Limiter} = require('./lib/limiter.js');
const {rateLimit} = require('./lib/express.js');
const {fastifyRateLimit} = require('./lib/fastify.js');

module.exports = {Limiter, rateLimit, fastifyRateLimit};
