// The Node package's Limiter. test_node.py runs this with a Redis of its own.
'use strict';
const assert = require('node:assert/strict');
const {execFileSync} = require('node:child_process');
const {once} = require('node:events');
const fs = require('node:fs');
const http = require('node:http');
const net = require('node:net');
const path = require('node:path');
const {test} = require('node:test');
const {setTimeout: sleep} = require('node:timers/promises');
const {Worker} = require('node:worker_threads');
const {Limiter, rateLimit, fastifyRateLimit} = require('lifeguard-limiter');
const {CLIENTS} = require('./redis_clients.js');

const {REDIS_PORT, REDIS_PID, TMPDIR} = process.env;
const cli = (...words) => execFileSync('redis-cli', ['-p', REDIS_PORT, ...words], {encoding: 'utf8'});
let places = 0;

async function until(condition) {
  while (!await condition()) await sleep(10);
}

function storeTest(title, run) {
  for (const kind of ['memory', 'file', 'ioredis', 'redis']) {
    test(`${title}, in ${kind}`, {timeout: 20_000}, () => {
      const place = `place-${places++}`;
      const store = kind === 'file' ? path.join(TMPDIR, place) : CLIENTS[kind]?.(REDIS_PORT);
      return run((limit, options) => new Limiter(
          limit, {store, size: 1 << 20, prefix: place, timeout: 10_000, ...options}));
    });
  }
}

storeTest('a take has the counter that other calls have, whatever its key', async (make) => {
  const limiter = make('3/hour');
  for (const key of ['a', 'š', '\0', '', '😀', ...[254, 255, 256, 257].map((size) => 'k'.repeat(size))]) {
    assert.equal((await limiter.take(key)).headers['X-RateLimit-Remaining'], '2');
    assert.equal((await limiter.peek(key)).remaining, 2);
  }
});

storeTest('each call', async (make) => {
  const limiter = make('3/hour', {name: 'api'});
  const first = await limiter.take('user:42', 2);
  assert.deepEqual({...first, atUs: 0}, {
    allowed: true, limit: 3, remaining: 1, retryAfter: 0, resetAfter: 3600, delay: 0, held: 0,
    atUs: 0, lease: 0, name: 'api', fallback: null,
  });
  const refused = await limiter.take('user:42', 2);
  assert.equal((await limiter.take('user:42', 4)).retryAfter, Infinity);
  assert.equal(refused.headers['Retry-After'], String(Math.ceil(refused.retryAfter)));
  assert.equal(first.headers['X-RateLimit-Remaining'], '1');
  assert.equal((await limiter.refund('user:42', 2, refused)).remaining, 1);
  assert.equal((await limiter.refund('user:42', 1, first)).remaining, 2);
  assert.equal((await limiter.charge('user:42', 9)).remaining, 0);
  assert.equal((await limiter.reset('user:42')).remaining, 3);
  await limiter.hold('user:42', 90);
  assert.ok((await limiter.take('user:42')).held > 60);
  const left = [];
  const long = 'é'.repeat(126);
  for (const key of [7, '7', 7n, `${long}😀`, `${long}😁`, [`${long}😁`], 'a\0b', 'a\0c']) {
    left.push((await limiter.take(key)).remaining);
  }
  assert.deepEqual(left, [2, 1, 0, 2, 2, 1, 2, 2]);
});

storeTest('several limits pass together or spend nothing', async (make) => {
  let limiter = make('2/minute; 3/hour', {name: 'api'});
  const decisions = await Promise.all([1, 2, 3, 4].map(() => limiter.take('k')));
  assert.deepEqual(decisions.map((each) => each.allowed), [true, true, false, false]);
  assert.deepEqual(decisions[3].results.map((each) => [each.name, each.remaining]),
                   [['api/60s', 0], ['api/3600s', 1]]);
  limiter = make([{rate: '5/hour', name: 'calls'}, {rate: '900/hour', name: 'tokens'}]);
  assert.ok((await limiter.take(['ann', 'team'], [1, 800])).allowed);
  assert.equal((await limiter.take(['bob', 'team'], [1, 800])).name, 'tokens');
  assert.equal((await limiter.peek(['bob', 'other'])).remaining, 5);
});

storeTest('wait paces, and an abort gives the turn back', async (make) => {
  let limiter = make('20/second', {burst: 1});
  const start = performance.now();
  const order = [];
  await Promise.all([0, 1, 2, 3].map(async (n) => order.push([n, (await limiter.wait('k')).delay])));
  assert.deepEqual(order, [[0, 0], [1, 0], [2, 0], [3, 0]]);
  assert.ok(performance.now() - start >= 149);
  limiter = make('1/hour');
  await limiter.take('k');
  assert.equal((await limiter.wait('k', 1, {maxDelay: 3000})).allowed, false);
  assert.equal((await limiter.wait('k', 2)).retryAfter, Infinity);
  await assert.rejects(limiter.wait('k', 1, {signal: AbortSignal.timeout(50)}), {name: 'AbortError'});
  assert.ok((await limiter.peek('k')).retryAfter <= 3600);
});

storeTest('slots', async (make) => {
  const limiter = make('5/hour', {inFlight: 1});
  const {decision, release} = await limiter.slot('k');
  assert.equal((await limiter.slot('k')).decision.allowed, false);
  assert.ok((await limiter.renew('k', decision)).allowed);
  await release();
  assert.equal((await limiter.renew('k', decision)).allowed, false);
  await limiter.release('k', await limiter.take('k'));
  assert.deepEqual((await limiter.peek('k')).results.map((each) => each.remaining), [3, 1]);
});

test('a slot is renewed until it is released', {timeout: 20_000}, async () => {
  let now = 0;
  const limiter = new Limiter(null, {inFlight: 1, lease: 0.06, clock: () => now});
  const {release} = await limiter.slot('k');
  now += 50_000;
  await until(async () => (await limiter.peek('k')).resetAfter === 0.06);
  await release();
  assert.equal(limiter.statistics().evictions, 0);
  assert.ok((await limiter.peek('k')).allowed);
});

test('a mistake throws the usual error', async () => {
  const notes = path.join(TMPDIR, 'notes');
  fs.writeFileSync(notes, 'my notes');
  const limiter = new Limiter('1/s');
  const {Cluster} = require('ioredis');
  for (const [mistake, name, message] of [
    [() => new Limiter('100/fortnight'), 'RangeError', /'100\/fortnight' is not a limit/],
    [() => new Limiter(100), 'TypeError', /100\/minute/],
    [() => new Limiter(), 'TypeError', /rate/],
    [() => new Limiter(`${'9'.repeat(30)}/s`), 'RangeError', /1,000,000,000,000/],
    [() => new Limiter('1/s; 2/s', {name: 'a'}), 'RangeError', /share their counters/],
    [() => new Limiter('1/s', {algorithm: 'toString'}), 'RangeError', /token_bucket/],
    [() => new Limiter('1/s', {burst: 1.5}), 'RangeError', /burst/],
    [() => new Limiter('1/s', {name: 7}), 'TypeError', /name/],
    [() => new Limiter('1/s', {store: 'redis://host'}), 'RangeError', /client/],
    [() => new Limiter('1/s', {store: {}}), 'TypeError', /ioredis/],
    [() => new Limiter('1/s', {store: new Cluster([], {lazyConnect: true})}), 'TypeError', /one server/],
    [() => new Limiter('1/s', {store: require('redis').createCluster({rootNodes: []})}), 'TypeError', /createClient/],
    [() => new Limiter('1/s', {store: '/nowhere/limits'}), 'Error', /nowhere.*No such file/],
    [() => new Limiter('1/s', {store: notes}), 'Error', /notes: the file is not a Lifeguard store/],
    [() => rateLimit({windowMs: 60_000, limit: '1/s'}), 'TypeError', /windowMs/],
    [() => rateLimit({limit: limiter, name: 'a'}), 'TypeError', /name/],
    [() => rateLimit({limit: limiter, trustedProxies: 'loopback'}), 'RangeError', /private/],
    [() => limiter.take(undefined), 'TypeError', /key.*undefined/],
    [() => limiter.take({id: 1}), 'TypeError', /key.*object/],
    [() => limiter.take(['a', 'b']), 'RangeError', /one for each limit/],
    [() => limiter.take('k', '1'), 'TypeError', /cost/],
    [() => limiter.take('k', -1), 'RangeError', /cost/],
    [() => limiter.take('k', NaN), 'RangeError', /cost/],
    [() => limiter.hold('k', Infinity), 'RangeError', /366 days/],
  ]) await assert.rejects(async () => mistake(), {name, message}, String(mistake));
  assert.equal(fs.readFileSync(notes, 'utf8'), 'my notes');
});

test('worker threads share a file', async () => {
  const code = `
    const {parentPort, workerData} = require('node:worker_threads');
    const limiter = new (require('lifeguard-limiter').Limiter)('100/hour', {store: workerData});
    Promise.all(Array.from({length: 5000}, () => limiter.take('k'))).then(
        (all) => parentPort.postMessage(all.filter((each) => each.allowed).length));`;
  const counts = await Promise.all([1, 2, 3, 4].map(
      () => once(new Worker(code, {eval: true, workerData: path.join(TMPDIR, 'threads')}), 'message')));
  assert.equal(counts.flat().reduce((sum, count) => sum + count), 100);
});

test("a thread's middleware shares its parent's default file", async () => {
  const code = "require('lifeguard-limiter').rateLimit({limit: '1/hour', name: 'shared'}).limiter.take('k')";
  await once(new Worker(code, {eval: true}), 'exit');
  assert.equal((await rateLimit({limit: '1/hour', name: 'shared'}).limiter.take('k')).allowed, false);
});

test('the slot of a pipelined request is freed when its client leaves', {timeout: 20_000}, async () => {
  const limit = rateLimit({inFlight: 2});
  const server = http.createServer((request, response) => limit(request, response, () => {}));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const client = net.connect(server.address().port, '127.0.0.1');
  client.write('GET / HTTP/1.1\r\nHost: a\r\n\r\n'.repeat(2));
  await until(async () => (await limit.limiter.peek('127.0.0.1')).remaining === 0);
  client.destroy();
  await until(async () => (await limit.limiter.peek('127.0.0.1')).remaining === 2);
  server.close();
});

test("Fastify's routes: a key in the body, HEAD, a prefix's root, and an IPv6 prefix", async () => {
  const app = require('fastify')();
  const route = (own) => ({config: {rateLimit: {limit: '1/hour', ...own}}, handler: async () => 'ok'});
  await app.register(fastifyRateLimit, {});
  app.post('/login', route({hook: 'preHandler', key: (request) => request.body.email}));
  app.route({method: ['GET', 'POST'], url: '/both', ...route({ipv6Prefix: 48})});
  app.register(async (users) => users.get('/', route()), {prefix: '/users'});
  for (const [first, second] of [
    [{method: 'POST', url: '/login', body: {email: 'a'}}, {remoteAddress: '192.0.2.1'}],
    [{method: 'POST', url: '/both', remoteAddress: '2001:db8:1:1::1'}, {method: 'HEAD', remoteAddress: '2001:db8:1:2::1'}],
    [{url: '/users'}, {method: 'HEAD', url: '/users/'}],
  ]) {
    assert.equal((await app.inject(first)).statusCode, 200);
    assert.equal((await app.inject({...first, ...second})).statusCode, 429, first.url);
  }
});

for (const [kind, makeClient] of Object.entries(CLIENTS)) {
  test(`${kind} is exact in a burst, and connects again`, {timeout: 60_000}, async () => {
    const limiter = new Limiter('100/hour', {store: makeClient(REDIS_PORT, 3), name: kind, timeout: 10_000});
    const decisions = await Promise.all(Array.from({length: 5000}, () => limiter.take('k')));
    assert.equal(decisions.filter((each) => each.allowed && !each.fallback).length, 100);
    assert.match(cli('-n', '3', 'randomkey'), /^lifeguard:/);
    cli('script', 'flush');
    assert.equal((await limiter.peek('k')).fallback, null);
    cli('client', 'kill', 'type', 'normal');
    await until(async () => !(await limiter.peek('k')).fallback);
    await limiter.close();
    await until(() => !cli('client', 'list').includes('db=3'));
  });

  test(`${kind} frees the slots that Redis took late or never freed`, {timeout: 60_000}, async () => {
    const limiter = new Limiter({inFlight: 3}, {store: makeClient(REDIS_PORT), name: kind, onFailure: 'open', timeout: 300});
    await until(async () => !(await limiter.peek('k')).fallback);
    const before = await limiter.slot('k');
    process.kill(Number(REDIS_PID), 'SIGSTOP');
    for (let i = 0; i < 5; i++) await (await limiter.slot('k')).release();
    await before.release();
    process.kill(Number(REDIS_PID), 'SIGCONT');
    await until(async () => (await limiter.peek('k')).remaining === 3);
  });

  test(`${kind} falls back while Redis is frozen, and sends nothing twice`, {timeout: 60_000}, async () => {
    const store = makeClient(REDIS_PORT);
    const [local, lenient, strict] = ['local', 'open', 'closed'].map((onFailure) =>
        new Limiter('10/hour', {store, name: kind + onFailure, onFailure, timeout: 200}));
    await until(async () => !(await local.peek('k')).fallback);
    await local.charge('k', 6);
    process.kill(Number(REDIS_PID), 'SIGSTOP');
    try {
      const [first, passed, refused] = await Promise.all([local, lenient, strict].map((each) => each.take('k')));
      assert.deepEqual([first.fallback, first.remaining], ['local', 3]);
      assert.deepEqual([passed.allowed, passed.headers], [true, {}]);
      assert.deepEqual([refused.allowed, refused.headers], [false, {'Retry-After': '1'}]);
      let allowed = 0;
      for (let i = 0; i < 2000; i++) allowed += (await local.take('other')).allowed;
      assert.equal(allowed, 10);
    } finally {
      process.kill(Number(REDIS_PID), 'SIGCONT');
    }
    await until(async () => !(await local.peek('k')).fallback);
    assert.ok([3, 4].includes((await local.peek('k')).remaining));
  });
}
