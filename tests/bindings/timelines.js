// Runs the cases of test_timelines.py, from standard input, and prints each step's results.
'use strict';
const fs = require('node:fs');
const path = require('node:path');
const {Limiter} = require('lifeguard-limiter');
const {native} = require('lifeguard-limiter/bindings/node/lib/native.js');
const {CLIENTS} = require('./redis_clients.js');

async function main({cases, store: kind, port, clock}) {
  native.script = clock + native.script;
  const redis = CLIENTS.ioredis(port);
  const answers = [];
  for (const [index, {limits, steps}] of cases.entries()) {
    let now = 0;
    const store = {file: path.join(process.env.TMPDIR, String(index)), redis}[kind];
    const limiter = new Limiter(
        limits, {name: String(index), store, size: 1 << 20, clock: () => now, timeout: 10_000});
    answers.push([]);
    for (const step of steps) {
      now = step.now;
      const time = `${BigInt(now) / 1_000_000n} ${now % 1e6}`;
      if (kind === 'redis') await redis.eval("return redis.call('SET', 'now', ARGV[1])", 0, time);
      const spent = step.chargedAt === null ? undefined : {allowed: true, delay: 0, atUs: step.chargedAt};
      const {results} = await limiter[step.call](step.keys, step.costs, spent);
      answers.at(-1).push(results.map((each) => [
        each.allowed, each.remaining, each.retryAfter, each.resetAfter, each.delay, each.atUs]));
    }
  }
  redis.disconnect();
  console.log(JSON.stringify(answers));
}

main(JSON.parse(fs.readFileSync(0, 'utf8')));
