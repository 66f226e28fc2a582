// node node_app.js FRAMEWORK PORT WORKERS runs the routes that test_frameworks.py uses.
'use strict';
const cluster = require('node:cluster');
const fs = require('node:fs');
const {Readable} = require('node:stream');
const {setTimeout: sleep} = require('node:timers/promises');
const {Limiter, fastifyRateLimit, rateLimit} = require('lifeguard-limiter');
const {CLIENTS} = require('../redis_clients.js');

const [framework, port, workers] = process.argv.slice(2);
const {redis, on_failure, in_flight, timeout, ...given} = JSON.parse(process.env.OPTIONS);
const options = {
  exempt: ['/health', '/static/*'], trustedProxies: ['127.0.0.2'], onFailure: on_failure,
  inFlight: in_flight, timeout: timeout && timeout * 1000, ...given,
  store: redis && CLIENTS[framework === 'fastify' ? 'redis' : 'ioredis'](redis),
};
const oneAtATime = {limit: new Limiter(null, {inFlight: 1, store: 'slots'})};

async function workUntilTold() {
  fs.writeFileSync('started', '');
  while (fs.existsSync('started')) await sleep(10);
  return 'done';
}

async function* parts() {
  yield 'begun';
  yield await workUntilTold();
}

const ROUTES = [
  ['/', undefined, async () => String(process.pid)],
  ['/health', undefined, async () => 'well'],
  ['/login', {limit: '2/minute'}, async () => 'welcome'],
  ['/user', {
    limit: '2/minute', key: async (request) => request.headers['x-user'], cost: () => 2,
    refusal: (request, response, decision) => response.status(402).send(`wait ${decision.limit}`),
  }, async () => 'hello'],
  ['/paced', {limit: '10/second', algorithm: 'leaky_bucket', burst: 5}, async () => 'in turn'],
  ['/slow', oneAtATime, workUntilTold],
  ['/broken', oneAtATime, () => Promise.reject(new Error('on purpose'))],
  ['/stream', undefined, async () => Readable.from(parts())],
];

function serveExpress() {
  const app = require(framework)().use(rateLimit(options));
  for (const [path, own, handle] of ROUTES) {
    app.get(path, own ? rateLimit(own) : [], (request, response, next) => handle().then(
        (body) => body.pipe ? body.pipe(response) : response.send(body), next));
  }
  app.listen(port, '127.0.0.1');
}

function serveFastify() {
  const app = require('fastify')();
  app.register(fastifyRateLimit, options);
  for (const [path, own, handle] of ROUTES) app.get(path, {config: {rateLimit: own}}, handle);
  app.listen({port: Number(port), host: '127.0.0.1'});
}

if (cluster.isPrimary) Array.from({length: Number(workers)}, () => cluster.fork());
else (framework === 'fastify' ? serveFastify : serveExpress)();
